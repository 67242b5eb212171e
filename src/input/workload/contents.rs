//! A workload before it is laid out for a machine, which is what a Chakra export writes.

use std::path::Path;

use super::{FileFormat, Workload};
use crate::base::ids::Rank;
use crate::base::options::Options;
use crate::collective::Collective;
use crate::input::chakra::export;
use crate::lower::lower;
use crate::machine::Request;
use crate::program::{
    Action, Body, Membership, NcclCall, NcclCollective, NcclWork, Program, RankProgram, Slot,
    Statement, Stream,
};
use crate::{Error, Limits, Result, Schedule, Topology};

/// What a reader returns.
pub(super) enum Contents {
    Program(Box<Program>),
    Schedule(Box<Schedule>),
}

impl From<Program> for Contents {
    fn from(program: Program) -> Self {
        Self::Program(Box::new(program))
    }
}

impl From<Schedule> for Contents {
    fn from(schedule: Schedule) -> Self {
        Self::Schedule(Box::new(schedule))
    }
}

impl Workload {
    /// Returns the number of ranks, and the warnings.
    pub(crate) fn write_chakra(
        &self,
        topology: &Topology,
        out: &Path,
        limits: &Limits,
    ) -> Result<(u32, Vec<String>)> {
        self.check_combination()?;
        let request = self.request(topology, limits);
        // A chosen algorithm can only be written as its messages.
        let collective = self.pattern.as_deref().and_then(|name| name.parse().ok());
        let (contents, unused) = match collective.filter(|_| self.collective.algo.is_none()) {
            Some(collective) => (one_call(collective, &request)?.into(), self.unused_flags(None)),
            None if self.is_plan() => {
                let program = self.training.resolve(topology, limits)?.program(limits)?;
                (program.into(), self.unused_flags(None))
            }
            None if self.files.is_empty() || self.built().is_some() => {
                (self.schedule(topology, limits)?.into(), Vec::new())
            }
            None => {
                let source = self.open(limits)?;
                let unused = self.unused_flags(Some(FileFormat::of(&source)));
                (self.contents(source, &request)?, unused)
            }
        };
        let schedule = match contents {
            Contents::Program(program) if export::suits(&program) => {
                let losses = export::write_program(&program, topology, out, limits)?;
                return Ok((
                    program.ranks.len() as u32,
                    [program.warnings, unused, losses].concat(),
                ));
            }
            Contents::Program(program) => {
                lower(&program, topology, &self.in_full().collective, limits)?
            }
            Contents::Schedule(schedule) => *schedule,
        };
        let losses = export::write_schedule(&schedule, out)?;
        Ok((schedule.ranks(), [schedule.warnings(), &unused, &losses].concat()))
    }
}

/// The program in which all ranks make one collective.
fn one_call(collective: Collective, request: &Request<'_>) -> Result<Program> {
    let missing = || Error::refused(format!("{collective} needs a size")).hint("add --size 1MiB");
    let (size, root) = (request.size.ok_or_else(missing)?, request.root.unwrap_or(0));
    let ranks = request.ranks_of(collective.name())?;
    let call = NcclCollective { collective, size, root, datatype: Default::default() };
    let call = NcclCall { group: Slot(0), line: 0, work: NcclWork::Collective(call) };
    let statements = vec![Statement::new(Stream(1), 0, Action::Kernel([call].into()))];
    let member =
        |member| RankProgram { body: 0, memberships: [Membership { group: 0, member }].into() };
    Ok(Program {
        groups: vec![Rank::all(ranks).collect()],
        bodies: vec![Body { statements, ..Body::default() }],
        ranks: (0..ranks).map(member).collect(),
        ..Program::default()
    })
}
