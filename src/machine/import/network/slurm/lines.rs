//! The lines of `topology.conf`, as switches with their lists of nodes and children.

use super::{Config, Switch};
use crate::base::error::Location;
use crate::base::files::{split_lines, uncoloured};
use crate::machine::import::host_list::expand;
use crate::{Error, Result};

const KEYS: [&str; 6] = ["SwitchName", "BlockName", "Nodes", "Switches", "LinkSpeed", "BlockSizes"];
/// What `scontrol show topology` adds.
const DERIVED_KEYS: [&str; 3] = ["level", "blockindex", "blocksize"];
/// In a file.
const MOST_NAMES: usize = 1 << 21;
/// In a line, with a log's prefix.
const MOST_PAIRS: usize = 64;

/// The `KEY=VALUE` pairs of a line, without its comment. Text before the first is a log's prefix.
fn pairs(line: &str) -> Vec<(&str, &str)> {
    let parts: Vec<&str> =
        line.split('#').next().unwrap_or_default().splitn(MOST_PAIRS, '=').collect();
    fn last_word(part: &str) -> (&str, &str) {
        part.trim_end().rsplit_once(char::is_whitespace).unwrap_or(("", part.trim_end()))
    }
    let pair = |at: usize| {
        let value = if at + 1 == parts.len() { parts[at] } else { last_word(parts[at]).0 };
        (last_word(parts[at - 1]).1, value.trim().trim_matches('"'))
    };
    (1..parts.len()).map(pair).collect()
}

pub(crate) fn recognises(text: &str) -> bool {
    let names = |key: &str| {
        ["SwitchName", "BlockName", "RingName"].iter().any(|name| key.eq_ignore_ascii_case(name))
    };
    let mut lines = split_lines(text).filter(|line| line.contains('='));
    lines.any(|line| pairs(&uncoloured(line)).iter().any(|(key, _)| names(key)))
}

impl<'a> Config<'a> {
    pub(crate) fn read(file: &'a str, text: &str) -> Result<Self> {
        let mut config = Self { file, switches: Vec::new(), block_sizes: Vec::new() };
        let (mut joined, mut first_line, mut names) = (String::new(), 1, 0);
        let mut is_list_open = false;
        for (number, line) in (1..).zip(split_lines(text).chain([""]).map(uncoloured)) {
            let line = line.split('#').next().unwrap_or_default().trim_end();
            joined.push_str(line.trim_end_matches('\\'));
            if !line.ends_with('\\') {
                let place = || {
                    Location::span_from_line(file, first_line, joined.as_bytes(), 0..joined.len())
                };
                if is_list_open && !joined.is_empty() && !joined.contains('=') {
                    let error = Error::refused("this line seems to continue the list above it");
                    return Err(error.hint("end that line with a backslash").at(place()));
                }
                config.read_line(&joined, first_line, &mut names).map_err(|it| it.at(place()))?;
                is_list_open = joined.ends_with(',')
                    && config.switches.last().is_some_and(|switch| switch.line == first_line);
                (joined, first_line) = (String::new(), number + 1);
            }
        }
        if let Some(other) =
            config.switches.iter().find(|switch| switch.is_block != config.has_blocks())
        {
            return Err(config.error(other, "a file has either switches or blocks".to_owned()));
        }
        Ok(config)
    }

    fn read_line(&mut self, text: &str, line: u64, names_read: &mut usize) -> Result<()> {
        if text.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("include")) {
            return Err(Error::refused("an included file is not followed").hint("paste it in here"));
        }
        let pairs = pairs(text);
        let has = |name: &str| pairs.iter().any(|(key, _)| key.eq_ignore_ascii_case(name));
        if has("RingName") {
            return Err(Error::refused(
                "Slurm's ring form says nothing of the network between rings",
            ));
        }
        if !KEYS.into_iter().any(has) || has("AggregatedBlock") {
            return Ok(());
        }
        let mut switch = Switch { line, ..Switch::default() };
        let mut names = |list: &str| {
            let names = expand(if list == "(null)" { "" } else { list }, *names_read, MOST_NAMES)?;
            *names_read += names.len();
            Ok::<_, Error>(names)
        };
        for &(key, value) in &pairs {
            let number = |text: &str| {
                let number = text.trim().parse().ok().filter(|&number: &u32| number > 0);
                number.ok_or_else(|| {
                    Error::refused(format!("{key} takes whole numbers above 0, not `{text}`"))
                })
            };
            match key.to_lowercase().as_str() {
                "switchname" | "blockname" if !switch.name.is_empty() => {
                    return Err(Error::refused("each switch or block needs a line of its own"));
                }
                "switchname" | "blockname" => {
                    (switch.name, switch.is_block) = (value.to_owned(), has("BlockName"))
                }
                "nodes" => switch.nodes.extend(names(value)?),
                "switches" => switch.children.extend(names(value)?),
                "linkspeed" => switch.speed = Some(number(value)?),
                "blocksizes" => {
                    self.block_sizes = value.split(',').map(number).collect::<Result<_>>()?
                }
                other if DERIVED_KEYS.contains(&other) => {}
                _ => {
                    return Err(Error::refused(format!("topology.conf has no key `{key}`"))
                        .suggest(key, KEYS));
                }
            }
        }
        let is_in_name = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
        if let Some(word) = switch.nodes.iter().find(|name| !name.chars().all(is_in_name)) {
            let error = Error::refused(format!("`{word}` is not the name of a host"));
            return Err(error.hint("a comment begins with #"));
        }
        match switch.name.is_empty() {
            false => self.switches.push(switch),
            true if has("BlockSizes") && pairs.len() == 1 => {}
            true => return Err(Error::refused("this line has no SwitchName or BlockName")),
        }
        Ok(())
    }
}
