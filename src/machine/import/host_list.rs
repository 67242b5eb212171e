//! Names with numbers in them: Slurm's host lists, and the order in which people count names.

use crate::{Error, Result};

/// Longer than any host name.
const LONGEST_NAME: usize = 255;

/// The names in a list such as `tux[0-3,12],rack[1-2]-gpu[08-10]`. A short list can stand for
/// any number, so there may be only `most`, with those that were read `earlier`.
pub(crate) fn expand(list: &str, earlier: usize, most: usize) -> Result<Vec<String>> {
    let (mut names, mut is_in_brackets) = (Vec::new(), false);
    let ends_a_name = |letter: char| {
        is_in_brackets = (is_in_brackets || letter == '[') && letter != ']';
        !is_in_brackets && (letter == ',' || letter.is_whitespace())
    };
    for pattern in list.split(ends_a_name).filter(|pattern| !pattern.is_empty()) {
        let malformed =
            || Error::refused(format!("`{pattern}` is not a host list such as gpu[01-16,20]"));
        let (mut starts, mut rest) = (vec![String::new()], pattern);
        while let Some((text, after)) = rest.split_once('[') {
            let (ranges, after) = after.split_once(']').ok_or_else(malformed)?;
            let mut longer = Vec::new();
            for (start, range) in starts
                .iter()
                .flat_map(|start| ranges.split(',').map(move |range| (start, range.trim())))
            {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let numbers = first.parse::<u64>().ok().zip(last.parse::<u64>().ok());
                let is_valid = |&(low, high): &(u64, u64)| {
                    low <= high
                        && start.len() + text.len() + first.len() <= LONGEST_NAME
                        && !text.contains(']')
                };
                let (low, high) = numbers.filter(is_valid).ok_or_else(malformed)?;
                if high - low >= most.saturating_sub(earlier + names.len() + longer.len()) as u64 {
                    return Err(Error::refused(format!(
                        "`{pattern}` goes past the limit of {most} names"
                    )));
                }
                longer.extend(
                    (low..=high).map(|number| {
                        format!("{start}{text}{number:0width$}", width = first.len())
                    }),
                );
            }
            (starts, rest) = (longer, after);
        }
        if rest.contains(']') || rest.len() > LONGEST_NAME {
            return Err(malformed());
        }
        names.extend(starts.into_iter().map(|start| start + rest));
    }
    Ok(names)
}

/// A key that sorts `gpu2` before `gpu10`.
pub(super) fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs =
        name.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let key = |run: &[u8]| match run[0].is_ascii_digit() {
        true => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (digits.len(), digits.to_vec())
        }
        false => (usize::MAX, run.to_vec()),
    };
    runs.map(key).chain([(0, name.into())]).collect()
}

/// Comment lines that give the node number of each of `hosts`, a line for each run of names.
pub(super) fn numbering(hosts: &[String]) -> String {
    fn parts(name: &str) -> (&str, Option<u64>) {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        (stem, name[stem.len()..].parse().ok())
    }
    let follows = |one: &String, other: &String| match (parts(one), parts(other)) {
        ((stem, Some(number)), (same, Some(next))) => {
            stem == same && next.checked_sub(number) == Some(1)
        }
        _ => false,
    };
    let mut next = 0;
    let line = |run: &[String]| {
        let first = next;
        next += run.len();
        let line = match run {
            [one, .., other] => format!("node{first} to node{}: {one} to {other}", next - 1),
            _ => format!("node{first}: {}", run[0]),
        };
        format!("# {}\n", line.replace(char::is_control, " "))
    };
    hosts.chunk_by(follows).map(line).collect()
}
