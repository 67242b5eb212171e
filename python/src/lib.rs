//! `simgoal._native`, which binds `simgoal::cli::embedded`. `_native.pyi` has its types.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use simgoal::ErrorKind;
use simgoal::cli::ExitWhenFull;
use simgoal::cli::embedded::{
    self, HeldSchedule, HeldTopology, Invocation, Layout, OperationFields,
};

#[global_allocator]
static ALLOCATOR: ExitWhenFull = ExitWhenFull;

pyo3::import_exception!(simgoal._errors, Error);

fn raised(error: simgoal::Error) -> PyErr {
    let kind = match error.kind() {
        ErrorKind::Refused => "refused",
        ErrorKind::Stuck => "stuck",
        ErrorKind::OtherRank => "other-rank",
        _ => "failed",
    };
    Error::new_err((error.to_string(), kind))
}

/// Fails with `KeyboardInterrupt` after Ctrl-C, or with whatever another handler raises.
fn handle_signals() -> PyResult<()> {
    Python::attach(|py| py.check_signals())
}

#[pyclass(frozen, module = "simgoal._native")]
struct Topology(HeldTopology);

#[pymethods]
impl Topology {
    #[staticmethod]
    fn load(py: Python<'_>, name: Option<PathBuf>) -> PyResult<Self> {
        py.detach(|| HeldTopology::load(name.as_deref())).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn parse(origin: &str, text: &str) -> PyResult<Self> {
        HeldTopology::parse(origin, text).map(Self).map_err(raised)
    }

    fn changed(&self, settings: Vec<(String, String)>) -> PyResult<Self> {
        self.0.changed(settings).map(Self).map_err(raised)
    }

    fn origin(&self) -> String {
        self.0.origin()
    }

    fn keys(&self) -> Vec<String> {
        self.0.keys()
    }

    fn value(&self, key: &str) -> Option<String> {
        self.0.value(key)
    }

    fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(&path).map_err(raised)
    }
}

/// Its methods keep the interpreter's lock, which is what lets threads share one.
#[pyclass(module = "simgoal._native")]
struct Schedule(HeldSchedule);

#[pymethods]
impl Schedule {
    #[new]
    fn new(ranks: u64) -> PyResult<Self> {
        HeldSchedule::idle(ranks).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8], layout: Option<Layout>) -> PyResult<Self> {
        HeldSchedule::from_bytes(bytes, layout).map(Self).map_err(raised)
    }

    fn dump(&mut self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(raised)
    }

    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    fn extent(&self) -> (u32, usize) {
        self.0.extent()
    }

    fn warnings(&mut self) -> PyResult<Vec<String>> {
        self.0.warnings().map_err(raised)
    }

    fn layout(&self) -> Option<Layout> {
        self.0.layout()
    }

    fn operations(&mut self, rank: u32) -> PyResult<Vec<OperationFields>> {
        self.0.operations(rank).map_err(raised)
    }

    fn add(
        &mut self,
        rank: u32,
        work: (String, String),
        envelope: (Option<u32>, Option<u64>),
        resources: (u32, u32),
        after: Vec<u32>,
    ) -> PyResult<(u32, OperationFields)> {
        self.0.add(rank, (&work.0, &work.1), envelope, resources, &after).map_err(raised)
    }

    fn resize(&mut self, place: (u32, u32), amount: &str) -> PyResult<OperationFields> {
        self.0.resize(place, amount).map_err(raised)
    }

    fn depend(&mut self, rank: u32, later: u32, earlier: u32, on_start: bool) -> PyResult<()> {
        self.0.depend(rank, later, earlier, on_start).map_err(raised)
    }
}

#[pyclass(frozen, module = "simgoal._native")]
struct Response(embedded::Response);

#[pymethods]
impl Response {
    fn formatted(&self, py: Python<'_>, format: &str) -> PyResult<Option<String>> {
        py.detach(|| self.0.formatted(format)).map_err(raised)
    }

    fn html(&self, py: Python<'_>) -> Option<String> {
        py.detach(|| self.0.html())
    }

    fn printed(&self) -> String {
        self.0.printed()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn topology(&self) -> Option<Topology> {
        self.0.topology().map(Topology)
    }
}

/// Each object with the name by which the words of a command refer to it.
type Lent<'py> = Vec<(PathBuf, Bound<'py, PyAny>)>;

fn invocation(
    program: Vec<OsString>,
    words: Vec<OsString>,
    lent: Lent<'_>,
) -> PyResult<Invocation> {
    let mut invocation = Invocation::new(program, words);
    for (name, object) in lent {
        if let Ok(topology) = object.cast::<Topology>() {
            invocation.lend_topology(name, &topology.get().0);
        } else if let Ok(schedule) = object.cast::<Schedule>() {
            invocation.lend_schedule(name, &mut schedule.try_borrow_mut()?.0).map_err(raised)?;
        } else {
            invocation.lend_file(name, object.extract()?);
        }
    }
    Ok(invocation)
}

#[pyfunction]
fn run(
    py: Python<'_>,
    program: Vec<OsString>,
    words: Vec<OsString>,
    lent: Lent<'_>,
) -> PyResult<Response> {
    let invocation = invocation(program, words, lent)?;
    py.detach(|| invocation.run(handle_signals))?.map(Response).map_err(raised)
}

#[pyfunction]
fn schedule(py: Python<'_>, words: Vec<OsString>, lent: Lent<'_>) -> PyResult<Schedule> {
    let invocation = invocation(Vec::new(), words, lent)?;
    py.detach(|| invocation.schedule(handle_signals))?.map(Schedule).map_err(raised)
}

#[pyfunction]
fn run_process(py: Python<'_>, program: Vec<OsString>, words: Vec<OsString>) -> u8 {
    // A binary that panics has this status, and an exception would give the 1 of a verdict.
    py.detach(|| std::panic::catch_unwind(|| simgoal::cli::run_process(program, words)))
        .unwrap_or(101)
}

#[pyfunction]
fn describe_commands() -> String {
    embedded::describe_commands()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Response, Schedule, Topology, describe_commands, run, run_process, schedule};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
