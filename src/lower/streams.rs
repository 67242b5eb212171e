//! Writes one rank's statements as operations, ordered by their streams and events.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::kernels::KernelState;
use super::operators;
use super::plans::Plans;
use crate::base::call::stop_if_cancelled;
use crate::collective::mpi::Member;
use crate::machine::Compute;
use crate::program::{
    Action, Event, MpiCollective, MpiMessage, Program, RankProgram, Statement, Stream,
};
use crate::schedule::{Label, Lane, Origin};
use crate::{OpHandle, Operation, RankBuilder};

/// What the next work on a stream depends on.
#[derive(Default)]
struct Tail {
    /// These must have finished.
    finished: Vec<OpHandle>,
    /// A non-blocking message, which must have started before the next computation.
    posted: Option<OpHandle>,
}

/// Work that gets a lane to itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum LaneUser {
    Stream(u32),
    SendTo(u32),
    CopyFrom(u32),
}

pub(super) struct RankWriter<'a> {
    program: &'a Program,
    pub(super) plans: &'a Plans<'a>,
    /// `None` if the program has no operators.
    gpu: Option<&'a Compute>,
    pub(super) rank: u32,
    pub(super) own: &'a RankProgram,
    pub(super) builder: &'a mut RankBuilder,
    pub(super) kernels: KernelState,
    /// Indexed by stream.
    tails: Vec<Tail>,
    events: FxHashMap<Event, Vec<OpHandle>>,
    /// The operations of non-blocking MPI calls that nothing has waited for yet.
    requests: FxHashMap<Event, Vec<OpHandle>>,
    /// By user and the bits of its number of thread blocks.
    lanes: FxHashMap<(LaneUser, u32), u32>,
}

impl<'a> RankWriter<'a> {
    pub(super) fn new(
        program: &'a Program,
        plans: &'a Plans<'a>,
        gpu: Option<&'a Compute>,
        rank: u32,
        builder: &'a mut RankBuilder,
    ) -> Self {
        let own = &program.ranks[rank as usize];
        let (kernels, tails, events, requests, lanes) = Default::default();
        Self { program, plans, gpu, rank, own, builder, kernels, tails, events, requests, lanes }
    }

    pub(super) fn write_body(mut self) {
        let statements = &self.program.bodies[self.own.body].statements;
        statements.iter().for_each(|statement| self.write(statement));
    }

    fn write(&mut self, statement: &Statement) {
        stop_if_cancelled();
        let &Statement { ref action, stream, label, line } = statement;
        let labels = &self.program.labels;
        let label = label.map_or(Label::None, |it| Label::Text(&labels[it.get() as usize - 1]));
        let (origin, index) = (Origin { label, line }, stream.0 as usize);
        if index >= self.tails.len() {
            self.tails.resize_with(index + 1, Tail::default);
        }
        let first = self.builder.len() as u32;
        match action {
            Action::Compute(duration) => self.compute(Operation::calc(*duration), stream, origin),
            Action::Host(time) => self.compute(Operation::host_time(*time), stream, origin),
            Action::Operators(all) => {
                let duration = self.gpu.and_then(|gpu| operators::duration(all, gpu).ok());
                let duration = duration.expect("`gpu_for` has priced them");
                self.compute(Operation::calc(duration), stream, origin);
            }
            Action::Kernel(calls) => {
                let after = take(&mut self.tails[index].finished);
                self.tails[index].finished = vec![self.kernel(calls, after, origin)];
            }
            Action::MpiMessage(message) => {
                self.mpi_message(message, origin);
                self.order_mpi_call(first, index, message.request);
                self.tails[index].posted = message.request.map(|_| OpHandle(first));
            }
            Action::MpiSendRecv(messages) => {
                messages.iter().for_each(|message| self.mpi_message(message, origin));
                self.order_mpi_call(first, index, None);
            }
            Action::MpiCollective(collective) => {
                self.mpi_collective(collective, line);
                self.order_mpi_call(first, index, collective.request);
            }
            Action::Record(event) => {
                self.events.insert(*event, self.tails[index].finished.clone());
            }
            Action::Wait(event) => {
                let finished = &mut self.tails[index].finished;
                finished.extend(self.events.get(event).into_iter().flatten());
                finished.extend(self.requests.remove(event).into_iter().flatten());
            }
            Action::Repeat(times, statements) => {
                (0..*times).flat_map(|_| statements.iter()).for_each(|inner| self.write(inner));
            }
        }
    }

    fn compute(&mut self, calc: Operation, stream: Stream, origin: Origin<'_>) {
        let is_host = stream == Stream::HOST;
        let lane = if is_host { 0 } else { self.lane(LaneUser::Stream(stream.0), 1.0) };
        let calc = self.builder.add_from(calc.lane(lane), origin);
        let Tail { finished, posted } = &mut self.tails[stream.0 as usize];
        finished.drain(..).for_each(|earlier| self.builder.requires(calc, earlier));
        posted.take().inspect(|&posted| self.builder.irequires(calc, posted));
        finished.push(calc);
    }

    /// Puts the operations from `first` on behind the stream's tail. If the call blocks they join
    /// the tail, and otherwise its request.
    fn order_mpi_call(&mut self, first: u32, stream: usize, request: Option<Event>) {
        let added = (first..self.builder.len() as u32).map(OpHandle);
        let tail = &mut self.tails[stream].finished;
        for &earlier in &*tail {
            added.clone().for_each(|later| self.builder.requires(later, earlier));
        }
        request.map_or(tail, |event| self.requests.entry(event).or_default()).extend(added);
    }

    fn mpi_message(&mut self, message: &MpiMessage, origin: Origin<'_>) {
        let ranks = &self.plans.groups[self.own.membership(message.group).group as usize];
        let peer = match message.peer {
            MpiMessage::ANY_SOURCE => Operation::ANY_SOURCE,
            member => ranks[member as usize],
        };
        let operation = if message.is_send { Operation::send } else { Operation::recv };
        self.builder.add_from(operation(message.size, peer).tag(message.tag), origin);
    }

    fn mpi_collective(
        &mut self,
        MpiCollective { group, call, tag, .. }: &MpiCollective,
        line: u64,
    ) {
        let own = self.own.membership(*group);
        let ranks = &self.plans.groups[own.group as usize];
        let mut member = Member::among(self.builder, own.member, ranks).at_line(line);
        member.set_tag(*tag);
        call.write(member);
    }

    pub(super) fn lane(&mut self, user: LaneUser, blocks: f32) -> u32 {
        let number = self.plans.collective_lanes + self.lanes.len() as u32;
        *self.lanes.entry((user, blocks.to_bits())).or_insert_with(|| {
            self.builder.set_lane(Lane { number, blocks });
            number
        })
    }
}
