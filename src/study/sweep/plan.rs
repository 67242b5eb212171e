//! From fixed options and varied keys to what each point simulates.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use super::runner::{Points, Setup};
use super::settings::{INPUT, Part, RunOption, RunOptions, Settings};
use super::{Grid, Inputs, Parameter, SweepRequest};
use crate::base::files::{Source, is_pipe};
use crate::base::memo::Memo;
use crate::base::options::Options;
use crate::engine::noise::NoiseModel;
use crate::input::gpu_trace;
use crate::input::workload::FileFormat;
use crate::input::{goal, liballprof};
use crate::{Error, Limits, Result, Topology};

/// A whole sweep.
pub(crate) struct Plan {
    pub(crate) grid: Grid,
    fixed: Settings,
    /// The options of `fixed` that no parameter replaces.
    shared: RunOptions,
    /// The option that each parameter sets; `None` for a key of the topology.
    varied: Vec<Option<&'static RunOption>>,
    limits: Limits,
    /// The contents of pipes, which could be read only once.
    spooled: Vec<File>,
    topologies: Memo<usize, Result<Topology>>,
    noise_models: Memo<usize, Result<Option<NoiseModel>>>,
    schedule_parts: Memo<usize, &'static [Part]>,
}

impl Plan {
    /// Refuses a sweep in which no point could run.
    pub(crate) fn new(request: &SweepRequest) -> Result<Self> {
        let (fixed, grid) = request.resolve()?;
        // L, o, g, G, O and S are also keys of a flat topology, and as such work with `--topo` too.
        let option = |parameter: &Parameter| {
            RunOption::named(&parameter.key).filter(|it| !it.flag.name.starts_with("LogGOPS"))
        };
        let mut plan = Self {
            varied: grid.parameters().iter().map(option).collect(),
            grid,
            fixed,
            shared: RunOptions::default(),
            limits: request.limits,
            spooled: Vec::new(),
            topologies: Memo::default(),
            noise_models: Memo::default(),
            schedule_parts: Memo::default(),
        };
        plan.check_keys_differ()?;
        plan.spool_pipes()?;
        plan.shared = plan.shared_options()?;
        if !(0..plan.grid.points()).any(|point| plan.setup(point).is_ok()) {
            plan.setup(0).map_err(|error| plan.with_suggestion(error))?;
        }
        Ok(plan)
    }

    /// The input's name, unless that varies.
    pub(crate) fn title(&self) -> String {
        let fixed = |name: &str| {
            Some(self.fixed.get(name).filter(|_| !self.is_varied(name))?.first()?.to_string_lossy())
        };
        let names = [fixed("pattern").or(fixed(INPUT)), fixed("topo")].into_iter().flatten();
        names.filter(|name| !name.starts_with(SPOOLED)).collect::<Vec<_>>().join(" on ")
    }

    /// One for each value of `--topo`, before any varied key of the topology is set.
    pub(crate) fn topologies(&self) -> Vec<Topology> {
        let axis = self.varied.iter().position(|it| it.is_some_and(|it| it.flag.name == "topo"));
        let points = axis.map_or(vec![0], |axis| self.grid.along(0, axis).collect());
        let topology = |point| self.options(point).ok()?.machine.topology().ok();
        points.into_iter().filter_map(topology).collect()
    }

    pub(super) fn reads_a_pipe(&self) -> bool {
        !self.spooled.is_empty()
    }

    /// Reads every file that the sweep names.
    pub(super) fn inputs(&self) -> Inputs {
        let add_file = |inputs: &mut Inputs, what: &str, path: &Path| {
            inputs.add_path(what, path);
            let in_folder = gpu_trace::in_folder(path, &self.limits).unwrap_or_default();
            let companions = liballprof::companions(path, &self.limits);
            companions.iter().chain(&in_folder).for_each(|it| inputs.add_path(what, it));
        };
        let mut inputs = Inputs::new();
        for (name, values) in &self.fixed {
            let what = if *name == INPUT { "the input".to_owned() } else { format!("--{name}") };
            if RunOption::is_path(name) {
                values.iter().for_each(|path| add_file(&mut inputs, &what, path.as_ref()));
            } else {
                inputs.add(&what, values.iter().map(|value| value.to_string_lossy()));
            }
        }
        for Parameter { key, dimension, values } in self.grid.parameters() {
            inputs.add("--vary", dimension.unit());
            inputs.add("--vary", [key].into_iter().chain(values.iter().map(|value| &value.plain)));
            for value in values.iter().take_while(|_| RunOption::is_path(key)) {
                add_file(&mut inputs, &format!("a file in --vary {key}"), value.text.as_ref());
            }
        }
        inputs
    }

    fn is_varied(&self, name: &str) -> bool {
        self.varied.iter().flatten().any(|option| option.flag.name == name)
    }

    /// A key that names no flag is left to the topology, which cannot know that a flag was meant.
    fn with_suggestion(&self, error: Error) -> Error {
        let keys = self.grid.parameters().iter().map(|parameter| &parameter.key);
        let unknown = keys.filter(|key| key.len() > 1 && RunOption::named(key).is_none());
        unknown.fold(error, |error, key| RunOption::suggest(error, key))
    }

    fn check_keys_differ(&self) -> Result<()> {
        let mut seen = Vec::new();
        for (Parameter { key, .. }, option) in self.grid.parameters().iter().zip(&self.varied) {
            let name = option.map_or(key.trim_start_matches("class."), |option| option.flag.name);
            if seen.contains(&name) {
                return Err(Error::refused(format!("`{key}` is varied twice"))
                    .hint("list all its values in one --vary, with commas between them"));
            }
            seen.push(name);
        }
        Ok(())
    }

    fn spool_pipes(&mut self) -> Result<()> {
        let varied =
            self.grid.parameters().iter().filter(|parameter| RunOption::is_path(&parameter.key));
        let mut paths = varied.flat_map(|parameter| &parameter.values).map(|value| &value.text);
        if let Some(pipe) = paths.find(|path| is_pipe(path.as_ref())) {
            let error = Error::refused(format!("`{pipe}` is a pipe, and --vary takes only files"));
            return Err(error.hint("save its content in a file"));
        }
        for (name, values) in &mut self.fixed {
            if RunOption::is_path(name) {
                for path in values.iter_mut().filter(|path| is_pipe(path.as_ref())) {
                    let copy = spool(Source::open(path.as_ref(), &self.limits)?)?;
                    *path = format!("{SPOOLED}{}", copy.as_raw_fd()).into();
                    self.spooled.push(copy);
                }
            }
        }
        Ok(())
    }

    fn shared_options(&self) -> Result<RunOptions> {
        let mut options = RunOptions::default();
        for (name, values) in self.fixed.iter().filter(|(name, _)| !self.is_varied(name)) {
            if values.len() > 1 && RunOption::named(name).is_some_and(|it| !it.flag.is_list) {
                return Err(Error::refused(format!("`{name}` has several values"))
                    .hint("to try each, put it under [vary]"));
            }
            values.iter().try_for_each(|value| options.set_os(name, value))?;
        }
        Ok(options)
    }

    fn options(&self, point: usize) -> Result<RunOptions> {
        let mut options = self.shared.clone();
        for (option, value) in self.varied.iter().zip(self.grid.values(point)) {
            option.map(|option| options.set(option.flag.name, &value.text)).transpose()?;
        }
        options.check_combination().map(|()| options)
    }

    /// The first point that agrees with `point` in the flags of `part`.
    fn first_with_flags_of(&self, point: usize, part: Part) -> usize {
        self.grid
            .first_like(point, |axis| self.varied[axis].as_ref().is_some_and(|f| f.part == part))
    }
}

impl Points for Plan {
    fn setup(&self, point: usize) -> Result<Setup> {
        let RunOptions { workload, machine, noise } = self.options(point)?;
        let machine_key = self.first_with_flags_of(point, Part::Machine);
        let mut topology = self.topologies.get(machine_key, || machine.topology())?;
        let settings = self.grid.parameters().iter().zip(self.grid.values(point)).zip(&self.varied);
        let keys = settings.filter(|(_, flag)| flag.is_none()).map(|(setting, _)| setting);
        topology.set_all(keys.map(|(parameter, value)| (&*parameter.key, &*value.text)))?;
        let noise_key = self.first_with_flags_of(point, Part::Noise);
        let noise = self.noise_models.get(noise_key, || noise.model(&self.limits))?;
        Ok(Setup { topology: topology.seeded(workload.seed), workload, noise })
    }

    fn schedule_key(&self, point: usize) -> usize {
        let parts =
            self.schedule_parts.get(self.first_with_flags_of(point, Part::Workload), || match self
                .options(point)
                .map(|options| options.workload)
            {
                Ok(workload) if workload.ignores_machine(&self.limits) => match workload.pattern {
                    None => &[Part::Workload],
                    Some(_) => &[Part::Workload, Part::Seed],
                },
                _ => &[Part::Workload, Part::Seed, Part::Machine],
            });
        let part = |axis: usize| self.varied[axis].as_ref().map_or(Part::Machine, |flag| flag.part);
        let is_named = |axis: usize, name| self.varied[axis].is_some_and(|it| it.flag.name == name);
        if parts.contains(&Part::Machine) && self.setup(point).is_ok_and(|it| it.is_prediction()) {
            // Past the numbers of points, so that it is the key of no schedule.
            return self.grid.points()
                + self.grid.first_like(point, |axis| !is_named(axis, "size"));
        }
        self.grid.first_like(point, |axis| parts.contains(&part(axis)))
    }
}

/// Where an open file without a name can be opened again.
const SPOOLED: &str = "/dev/fd/";

fn spool(mut source: Source) -> Result<File> {
    let name = source.name();
    let cannot_keep = |error| Error::io(format_args!("keep a copy of {name}"), &error);
    let is_schedule = FileFormat::of(&source) != FileFormat::Goal || goal::has_header(&source);
    let (mut copy, mut piece, mut length) =
        (tempfile::tempfile().map_err(cannot_keep)?, Vec::new(), 0);
    while source.read_into(&mut piece, 1 << 20)? > 0 {
        length += piece.len() as u64;
        if !is_schedule {
            source.limits().check_document_size(length, "a pipe that holds no schedule")?;
        }
        copy.write_all(&piece).map_err(cannot_keep)?;
        piece.clear();
    }
    Ok(copy)
}
