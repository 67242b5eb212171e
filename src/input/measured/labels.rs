//! Removes what launchers, loggers and terminals put on each line of a job's output.

use std::borrow::Cow;
use std::collections::HashSet;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// How the first lines of a benchmark's output start.
pub(super) const BANNERS: [&str; 9] = [
    "# Collective test starting",
    "# nThread",
    "# minBytes",
    "# OSU",
    "#bytes",
    "# size",
    "nvbandwidth Version",
    "TransferBench v",
    "[P2P (Peer-to-Peer)",
];
const MOST_LEARNED: usize = 4096;

/// Knows the usual labels by their shape, and learns any other from what stands before a banner.
#[derive(Default)]
pub(super) struct Labels {
    /// Without their digits, which may count or tell the time.
    learned: HashSet<String>,
    learned_words: usize,
}

impl Labels {
    /// The name of the process that wrote the line, which may be empty, and what it wrote.
    pub(super) fn split<'a>(&mut self, raw: &'a str) -> (String, Cow<'a, str>) {
        let mut writer = String::new();
        let text = match raw.contains("<std") || raw.contains(['\t', '\u{a0}']) {
            true => {
                let text = untagged(raw, &mut writer).replace(['\t', '\u{a0}'], " ");
                Cow::Owned(self.strip(&text, &mut writer).to_owned())
            }
            false => Cow::Borrowed(self.strip(raw, &mut writer)),
        };
        (writer, text)
    }

    fn strip<'a>(&mut self, line: &'a str, writer: &mut String) -> &'a str {
        let rest = strip_usual(line, writer);
        // Far quicker than `find`, and most lines have no banner.
        let present = BANNERS.iter().filter(|banner| rest.contains(*banner));
        let banner = present.filter_map(|banner| rest.find(banner)).min();
        if let Some(label) = banner.map(|at| &rest[..at])
            && label.ends_with(' ')
            && label.contains(char::is_alphabetic)
            && label.len() < 256
            && self.learned.len() < MOST_LEARNED
        {
            self.learned.insert(without_digits(label));
            self.learned_words = label.split_whitespace().count();
        }
        let after = (0..self.learned_words).fold(rest, |rest, _| split_word(rest).1);
        let label = &rest[..rest.len() - after.len()];
        if label.is_empty() || !self.learned.contains(&without_digits(label)) {
            return rest;
        }
        writer.push_str(label.trim_end());
        strip_usual(after, writer)
    }
}

fn without_digits(label: &str) -> String {
    label.replace(|c: char| c.is_ascii_digit() || c == ' ', "")
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    (word, rest.trim_start())
}

/// Open MPI's `--tag-output` and `--timestamp-output` put `Tue Mar 10 14:02:07 2026[1,0]<stdout>:`
/// before every piece of a line that is flushed. Release 5 has the date in brackets too.
fn untagged(raw: &str, writer: &mut String) -> String {
    const DATE_LENGTH: usize = 24;
    let mut text = String::new();
    for piece in raw.split_inclusive(">:") {
        let tags = ["<stdout>:", "<stderr>:"];
        let Some(mut before) = tags.iter().find_map(|tag| piece.strip_suffix(tag)) else {
            text.push_str(piece);
            continue;
        };
        while let Some((rest, label)) = before.strip_suffix(']').and_then(|it| it.rsplit_once('['))
        {
            if writer.is_empty() && !has_clock(label) {
                writer.push_str(label);
            }
            before = rest;
        }
        let dated = before.split_at_checked(before.len().saturating_sub(DATE_LENGTH));
        let dated = dated.filter(|(_, date)| strip_timestamp(date) == Some(""));
        text.push_str(dated.map_or(before, |(rest, _)| rest));
    }
    text
}

/// Drops timestamps, Markdown's `>`, `0:` (srun -l), `[0]` (MPICH, Intel MPI), `node7:` (pdsh),
/// `[rank0]:` (torchrun) and `[pod/worker/main]` (kubectl).
fn strip_usual<'a>(line: &'a str, writer: &mut String) -> &'a str {
    /// Each label may cost a search of the whole line.
    const MOST_LABELS: usize = 32;
    let mut rest = line.trim();
    for _ in 0..MOST_LABELS {
        let (word, others) = split_word(rest);
        let bracketed = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let is_name = |word: &str, signs: &str| {
            word.contains(|c: char| c.is_ascii_digit() || signs.contains(c))
                && !word.contains(['"', '{', '=', ' '])
        };
        rest = match bracketed {
            Some((name, after)) if is_name(name, "/") || is_time(name.trim()) => {
                writer.push_str(if is_time(name.trim()) { "" } else { name });
                after.trim_start_matches(':').trim_start()
            }
            _ if word == ">" => others,
            _ if let Some(after) = strip_timestamp(rest) => after,
            _ if word.ends_with(':') && is_name(word, "-.") => {
                writer.push_str(word);
                others
            }
            _ => break,
        };
    }
    rest
}

fn has_clock(text: &str) -> bool {
    let is_clock =
        |five: &[u8]| matches!(five, [b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':']);
    text.as_bytes().windows(5).any(is_clock)
}

/// A date with the time of day, or seconds since some start.
fn is_time(text: &str) -> bool {
    strip_timestamp(text) == Some("") || text.contains('.') && text.parse::<f64>().is_ok()
}

/// What follows `2026-03-10T14:02:07.1Z`, `Mar 10 14:02:07`, `1773151327.25` and the like.
fn strip_timestamp(text: &str) -> Option<&str> {
    let (mut rest, mut names) = (text, 0);
    for _ in 0..5 {
        let (word, after) = split_word(rest);
        let is_numeric = word.bytes().all(|byte| b"0123456789-+/.,:TZ".contains(&byte));
        let is_epoch = rest.len() == text.len() && word.find('.') == Some(10);
        rest = after;
        if is_numeric && (has_clock(word) || is_epoch) {
            if let ("AM" | "PM" | "UTC" | "GMT", after) = split_word(rest) {
                rest = after;
            }
            // Only `ctime`'s layout, which names the weekday and the month, ends with the year.
            let (year, after) = split_word(rest);
            return Some(if names == 2 && year.len() == 4 { after } else { rest });
        } else if WEEKDAYS.contains(&word) || MONTHS.contains(&word) {
            names += 1;
        } else if !is_numeric || rest.is_empty() {
            break;
        }
    }
    None
}
