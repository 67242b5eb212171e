//! Runs a flow on symbols and puts what it finds into words.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::effect::{Buffer, Store};
use super::flow::{Flow, Step};
use super::goal::{Goal, Postcondition, numbered};
use super::memory::{Conflict, ConflictKind, Content, Memory};
use super::value::{Term, Value};
use super::{Proof, Verdict};
use crate::units::counted;
use crate::{Error, ErrorKind, Result};

/// Findings of one kind that are spelt out; the rest are counted.
const SHOWN: usize = 4;

/// Says which step of the input a [`Step`] is, and where it stands.
type Name<'a> = &'a dyn Fn(Step) -> String;

/// A range of an output that does not hold what it should.
struct Mismatch {
    rank: u32,
    found: Content,
    expected: Value,
}

impl Flow {
    /// Whether the flow reaches one of `goals`, which differ only in what the input leaves open,
    /// such as the root. A failure is explained against the nearest.
    pub(crate) fn prove(&self, goals: &[Goal], name: Name<'_>) -> Result<Proof> {
        let first = goals.first().ok_or_else(|| Error::refused("there is nothing to prove"))?;
        let order = self.order();
        if order.len() < self.nodes.len() {
            return Ok(Proof::new(Verdict::Stuck, first.ranks, self.explain_stuck(&order, name)));
        }
        let mut memory = self.run(&order, first, &FxHashSet::default())?;
        let races = self.races(&order, std::mem::take(&mut memory.conflicts));
        if !races.is_empty() {
            let racing = races.iter().flat_map(|race| [race.earlier, race.later]).collect();
            memory = self.run(&order, first, &racing)?;
        }
        let (mut goal, mut wrong) = (first, mismatches(&mut memory, first)?);
        for other in &goals[1..] {
            if wrong.is_empty() {
                break;
            }
            let against_other = mismatches(&mut memory, other)?;
            if against_other.len() < wrong.len() {
                (goal, wrong) = (other, against_other);
            }
        }
        let verdict = match (wrong.is_empty(), races.is_empty()) {
            (true, true) => Verdict::Ok,
            (true, false) => Verdict::Race,
            (false, _) => Verdict::Wrong,
        };
        let mut proof = Proof::new(verdict, goal.ranks, Vec::new());
        report_wrong(&mut proof, &wrong, goal, name);
        report_races(&mut proof, &races, goal, name);
        if verdict == Verdict::Ok {
            proof.details.push(match goal.result {
                Postcondition::Undefined => format!(
                    "{goal}: every step runs and no two race; the input defines no result to check"
                ),
                _ => format!("{goal}: every output is right, in any order that the steps can run"),
            });
        }
        Ok(proof)
    }

    pub(crate) fn finishes(&self) -> bool {
        self.order().len() == self.nodes.len()
    }

    /// Fails with the cycle of waits if some step never runs.
    pub(crate) fn check_finishes(&self, name: Name<'_>) -> Result<()> {
        let order = self.order();
        if order.len() == self.nodes.len() {
            return Ok(());
        }
        let cause = self.explain_stuck(&order, name).join("\n");
        Err(Error::new(ErrorKind::Stuck, format!("the schedule is stuck: {cause}")))
    }

    fn run(&self, order: &[Step], goal: &Goal, racing: &FxHashSet<Step>) -> Result<Memory> {
        let mut memory = Memory::new(*goal, order.len());
        for &step in order {
            for effect in &self.nodes[step.index()].effects {
                memory.apply(step, effect, racing.contains(&step))?;
            }
        }
        Ok(memory)
    }

    fn races(&self, order: &[Step], mut conflicts: Vec<Conflict>) -> Vec<Conflict> {
        let pairs: Vec<_> = conflicts.iter().map(|pair| (pair.earlier, pair.later)).collect();
        let mut ordered = self.precede(order, &pairs).into_iter();
        conflicts.retain(|_| ordered.next() == Some(false));
        conflicts.sort_by_key(|race| (race.kind == ConflictKind::TwoEqualWrites, race.store));
        conflicts
    }
}

/// What is wrong whichever way the races go.
fn mismatches(memory: &mut Memory, goal: &Goal) -> Result<Vec<Mismatch>> {
    let mut wrong = Vec::new();
    for rank in 0..goal.ranks {
        let first_byte = memory.output(rank, 0..1)?.pop();
        let first_term = first_byte.and_then(|content| content.value.terms().next());
        for (range, expected) in goal.expected(rank, first_term.map(|term| term.ranks.start)) {
            let mut contents = memory.output(rank, range)?;
            contents.retain(|found| !found.value.uncertain && !found.value.same_sum(&expected));
            let mismatch = |found| Mismatch { rank, found, expected: expected.clone() };
            wrong.extend(contents.into_iter().map(mismatch));
        }
    }
    Ok(wrong)
}

fn report_wrong(proof: &mut Proof, wrong: &[Mismatch], goal: &Goal, name: Name<'_>) {
    if wrong.is_empty() {
        return;
    }
    let places =
        wrong.iter().map(|wrong| (Store::Buffer(wrong.rank, Buffer::Output), &wrong.found.range));
    let (count, chunks) = count_chunks(places, goal);
    proof.counts.push(("wrong_chunks", count));
    proof.details.push(format!("{goal}: the result is wrong in {chunks}"));
    for Mismatch { rank, found, expected } in wrong.iter().take(SHOWN) {
        let range = &found.range;
        let difference = Value::sum([found.value.clone(), expected.clone().negated()]);
        let fault = |term| describe_fault(&term, expected, range, goal);
        let mut faults: Vec<String> = difference.terms().take(SHOWN + 1).map(fault).collect();
        faults.iter_mut().skip(SHOWN).for_each(|rest| *rest = "and more".to_owned());
        let place = goal.describe(Buffer::Output, range);
        proof.details.push(format!("rank {rank}, {place}: {}", faults.join("; ")));
        proof.details.push(match found.author {
            Some(writer) => format!("  last written by {}", name(writer)),
            None => "  never written".to_owned(),
        });
    }
}

/// `term` is one term of what `range` holds minus what it should.
fn describe_fault(term: &Term, expected: &Value, range: &Range<u64>, goal: &Goal) -> String {
    let shifted = |offset: u64| offset.saturating_add_signed(term.shift);
    let data = goal.describe(term.buffer, &(shifted(range.start)..shifted(range.end)));
    let ranks = numbered("rank", term.ranks.start.into()..term.ranks.end.into());
    let belongs = |wanted: Term| {
        (wanted.buffer, wanted.shift) == (term.buffer, term.shift)
            && wanted.ranks.contains(&term.ranks.start)
    };
    match term.count {
        ..=0 => format!("{data} of {ranks} missing"),
        1 if expected.terms().any(belongs) => format!("{data} of {ranks} doubled"),
        extra if expected.terms().any(belongs) => {
            format!("{data} of {ranks} added {} times", extra.saturating_add(1))
        }
        _ if term.buffer == Buffer::Input => format!("holds {data} of {ranks} by mistake"),
        _ => format!("holds uninitialised {data} of {ranks}"),
    }
}

fn report_races(proof: &mut Proof, races: &[Conflict], goal: &Goal, name: Name<'_>) {
    if races.is_empty() {
        return;
    }
    let (count, chunks) = count_chunks(races.iter().map(|race| (race.store, &race.range)), goal);
    proof.counts.push(("racing_chunks", count));
    proof.details.push(format!("{goal}: unordered steps meet in {chunks}"));
    if races.iter().all(|race| race.kind == ConflictKind::TwoEqualWrites) {
        proof
            .details
            .push("note: they write equal values, so the result does not change".to_owned());
    }
    let mut seen = FxHashSet::default();
    for race in races.iter().filter(|race| seen.insert((race.earlier, race.later))).take(SHOWN) {
        let place = match race.store {
            Store::Buffer(rank, buffer) => {
                format!("rank {rank}, {}", goal.describe(buffer, &race.range))
            }
            Store::Payload(_) => "a message".to_owned(),
        };
        let (first, second) = match race.kind {
            ConflictKind::WriteThenRead => ("written", "read"),
            ConflictKind::ReadThenWrite => ("read", "written"),
            ConflictKind::TwoWrites => ("written", "written"),
            ConflictKind::TwoEqualWrites => ("written", "written with the same value"),
        };
        proof.details.extend([
            format!("{place}: nothing orders these two"),
            format!("  {first} by {}", name(race.earlier)),
            format!("  {second} by {}", name(race.later)),
        ]);
    }
}

/// How many different chunks the ranges touch, as a number and in words.
fn count_chunks<'a>(
    places: impl Iterator<Item = (Store, &'a Range<u64>)>,
    goal: &Goal,
) -> (u64, String) {
    let mut places: Vec<_> = places.map(|(store, range)| (store, goal.chunks(range))).collect();
    places.sort_unstable_by_key(|(store, chunks)| (*store, chunks.start));
    let mut count = 0u64;
    for of_one_store in places.chunk_by(|a, b| a.0 == b.0) {
        let mut counted_to = 0;
        for (_, chunks) in of_one_store {
            count = count.saturating_add(chunks.end.saturating_sub(chunks.start.max(counted_to)));
            counted_to = counted_to.max(chunks.end);
        }
    }
    (count, counted(count, goal.unit()))
}
