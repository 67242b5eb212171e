//! A schedule that outlives a command, and can be changed between two.

use std::sync::Arc;

use clap::{ArgMatches, FromArgMatches};
use prost::Message;

use super::usage_error;
use crate::base::files::is_pipe;
use crate::cli::machine::MachineArgs;
use crate::cli::options::OptionArgs;
use crate::schedule::{Draft, Kind};
use crate::{Bytes, Error, Limits, Operation, Result, Schedule, Time, Workload};

/// An operation's kind, its peer and tag, its bytes, and its duration in nanoseconds.
pub type OperationFields = (&'static str, Option<u32>, Option<u64>, Option<u64>, Option<f64>);

/// The origin and the fingerprint of the one machine that a schedule suits.
pub type Layout = (String, String);

/// Holds the form that engines run, or the one that can be changed, whichever was needed last.
#[derive(Clone)]
pub struct HeldSchedule {
    form: Form,
    layout: Option<Layout>,
}

#[derive(Clone)]
enum Form {
    Built(Arc<Schedule>),
    Draft(Draft),
}

impl HeldSchedule {
    /// So many ranks with nothing to do.
    pub fn idle(ranks: u64) -> Result<Self> {
        let ranks = Limits::default().check_ranks(ranks)?;
        Ok(Self { form: Form::Draft(Draft::idle(ranks)), layout: None })
    }

    pub(super) fn of_flags(flags: &ArgMatches, limits: &Limits) -> Result<Self> {
        let workload = OptionArgs::<Workload>::from_arg_matches(flags).map_err(usage_error)?;
        let topology = MachineArgs::from_arg_matches(flags).map_err(usage_error)?.topology()?;
        let schedule = workload.schedule(&topology, limits)?.with_recorded(None);
        // A pipe cannot be opened again to see its format.
        let is_piped = workload.files.iter().any(|path| is_pipe(path));
        let suits_any =
            if is_piped { topology.is_flat() } else { workload.ignores_machine(limits) };
        let layout = (!suits_any).then(|| (topology.origin(), topology.fingerprint()));
        Ok(Self { form: Form::Built(Arc::new(schedule)), layout })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8], layout: Option<Layout>) -> Result<Self> {
        let draft = Draft::decode(bytes).map_err(|error| Error::refused(error.to_string()))?;
        Ok(Self { form: Form::Draft(draft), layout })
    }

    /// Equal for equal schedules. It loses nothing, as GOAL would.
    pub fn to_bytes(&mut self) -> Result<Vec<u8>> {
        Ok(Draft::of(&*self.built()?).encode_to_vec())
    }

    pub(super) fn built(&mut self) -> Result<Arc<Schedule>> {
        let schedule = match &self.form {
            Form::Built(schedule) => Arc::clone(schedule),
            Form::Draft(draft) => Arc::new(draft.build()?),
        };
        self.form = Form::Built(Arc::clone(&schedule));
        Ok(schedule)
    }

    fn draft(&mut self) -> &mut Draft {
        if let Form::Built(schedule) = &self.form {
            self.form = Form::Draft(Draft::of(schedule));
        }
        let Form::Draft(draft) = &mut self.form else { unreachable!("it was just made one") };
        draft
    }

    /// The number of ranks, and of the operations on all of them.
    pub fn extent(&self) -> (u32, usize) {
        match &self.form {
            Form::Built(schedule) => (schedule.ranks(), schedule.operations()),
            Form::Draft(draft) => (draft.ranks(), draft.len()),
        }
    }

    /// What was odd about its input.
    pub fn warnings(&mut self) -> Result<Vec<String>> {
        Ok(self.built()?.warnings().to_vec())
    }

    /// The machine that it was laid out for, unless it suits any.
    pub fn layout(&self) -> Option<Layout> {
        self.layout.clone()
    }

    /// Those of one rank, in the order in which they were added.
    pub fn operations(&mut self, rank: u32) -> Result<Vec<OperationFields>> {
        Ok(self.draft().operations(rank)?.map(fields).collect())
    }

    /// Adds a `send`, `recv` or `calc` of `amount`, a size or a time as flags write it. A peer or a
    /// tag of `None` matches any. Returns the operation's position in its rank.
    pub fn add(
        &mut self,
        rank: u32,
        (kind, amount): (&str, &str),
        (peer, tag): (Option<u32>, Option<u64>),
        (lane, nic): (u32, u32),
        after: &[u32],
    ) -> Result<(u32, OperationFields)> {
        let (peer, tag) =
            (peer.unwrap_or(Operation::ANY_SOURCE), tag.unwrap_or(Operation::ANY_TAG));
        let operation = match kind {
            "send" => Operation::send(amount.parse()?, peer).tag(tag),
            "recv" => Operation::recv(amount.parse()?, peer).tag(tag),
            _ => Operation::calc(amount.parse()?),
        };
        Ok((self.draft().add(rank, operation.lane(lane).nic(nic), after)?, fields(operation)))
    }

    /// Gives the operation at this rank and position another size, or a calc another duration.
    pub fn resize(&mut self, place: (u32, u32), amount: &str) -> Result<OperationFields> {
        let resized = self.draft().change(place, |operation| {
            let amount = match operation.kind {
                Kind::Calc => amount.parse::<Time>()?.as_ps(),
                _ => amount.parse::<Bytes>()?.0,
            };
            Ok(Operation { amount, ..operation })
        });
        resized.map(fields)
    }

    /// Makes one operation of a rank wait for the end of another, or for its start.
    pub fn depend(&mut self, rank: u32, later: u32, earlier: u32, on_start: bool) -> Result<()> {
        self.draft().depend(rank, later, earlier, on_start)
    }
}

fn fields(operation: Operation) -> OperationFields {
    let Operation { kind, amount, peer, tag, .. } = operation;
    let local = |name| (name, None, None, Some(amount), None);
    let message = |name| {
        let peer = (peer != Operation::ANY_SOURCE).then_some(peer);
        (name, peer, (tag != Operation::ANY_TAG).then_some(tag), Some(amount), None)
    };
    let timed = |name| (name, None, None, None, Some(Time::from_ps(amount).as_ns()));
    match kind {
        Kind::Send => message("send"),
        Kind::Recv => message("recv"),
        Kind::Calc if operation.transport == Default::default() => timed("calc"),
        Kind::Calc => timed("overhead"),
        Kind::Copy => local("copy"),
        Kind::Reduce => local("reduce"),
        Kind::Multicast => local("multicast"),
        Kind::SwitchReduce => local("switch-reduce"),
        Kind::Collective => local("collective"),
    }
}
