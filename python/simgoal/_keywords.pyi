"""The keywords of each function. write_keywords.py writes this file."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

from simgoal._values import Path, Quantity, Settings

# Also a DataFrame, an array, a Topology or a Schedule, where the flag takes one.
_File: TypeAlias = Path | Any

class _RunFormat(TypedDict, total=False):
    format: str | None
    """How to print the result [one of: text, json, csv, loggopsim] [default: text]"""
    f: _File | None
    """The input, in place of INPUT"""
    filename: _File | None
    """The input, in place of INPUT"""
    b: bool | None
    """Print no times of single ranks"""
    batchmode: bool | None
    """Print no times of single ranks"""
    n: str | None
    """`simple` shares the links of --network-file [default: simple with that file, else LogGP] [one of: LogGP, simple]"""
    network_type: str | None
    """`simple` shares the links of --network-file [default: simple with that file, else LogGP] [one of: LogGP, simple]"""
    network_file: Path | None
    """A network and its routes, in LogGOPSim's dot format"""
    qstat: Path | None
    """Write the depths of the match queues to PREFIX-rq-max.data and five more files"""

class _RunPlot(TypedDict, total=False):
    plot: Path | None
    """Draw a timeline with the messages and the critical path, as .svg or .png"""
    plot_links: Path | None
    """Draw the machine with its links coloured by their load, as .svg or .png"""
    trace: Path | None
    """Write a timeline that Perfetto opens, as JSON"""

class _RunReport(TypedDict, total=False):
    report: Path | None
    """Write one page to pass on: the answer, its plots and tables, and how to repeat it"""

class _RunTopo(TypedDict, total=False):
    topo: _File | None
    """A topology file, or a preset such as h100 (see `simgoal topo list`)"""

class _RunNodes(TypedDict, total=False):
    nodes: int | None
    """Spread the ranks evenly over this many nodes [default: fill one node after another]"""
    ranks_per_node: int | None
    """Put this many ranks on a node; with more than it has GPUs, they share"""
    placement: str | Iterable[int] | None
    """block, round-robin, random (nodes shuffled by --seed), or each rank's GPU as in 0,2,8-11 [default: block]"""
    rank_is: str | None
    """What a rank stands for; a whole node's `nic` picks the rail [default: gpu] [one of: gpu, node]"""
    set: Settings | None
    """Change a value of the topology, as in network.bandwidth=800Gb/s or rank.3.slowdown=2"""
    exact: bool | None
    """Share links exactly even among thousands of transfers, which can take far longer"""

class _RunLoggops_l(TypedDict, total=False):
    L: Quantity | None
    """Latency; a bare number is nanoseconds [default: 2500]"""
    LogGOPS_L: Quantity | None
    """Latency; a bare number is nanoseconds [default: 2500]"""
    o: Quantity | None
    """Overhead per message [default: 1500]"""
    LogGOPS_o: Quantity | None
    """Overhead per message [default: 1500]"""
    g: Quantity | None
    """Gap between messages [default: 1000]"""
    LogGOPS_g: Quantity | None
    """Gap between messages [default: 1000]"""
    G: Quantity | None
    """Gap per byte, or a rate such as 50GB/s [default: 6]"""
    LogGOPS_G: Quantity | None
    """Gap per byte, or a rate such as 50GB/s [default: 6]"""
    O: Quantity | None
    """Overhead per byte [default: 0]"""
    LogGOPS_O: Quantity | None
    """Overhead per byte [default: 0]"""
    S: Quantity | None
    """Largest eager message [default: 65535]"""
    LogGOPS_S: Quantity | None
    """Largest eager message [default: 65535]"""

class _RunPattern(TypedDict, total=False):
    pattern: str | None
    """Generate the schedule: a collective, alltoallv, one of Schedgen's patterns, halo or stencil"""
    msccl_runtime: str | None
    """Whose message sizes and limits an MSCCL file runs with [default: by the machine's GPUs] [one of: rccl, msccl]"""
    traces_extr: int | None
    """Run so many copies of the trace, joined by its collectives; --ranks does the same"""
    traces_nop2p: bool | None
    """Leave out point-to-point messages"""
    traces_nocolls: bool | None
    """Leave out collectives"""
    timemult: int | None
    """Nanoseconds of computation for each recorded microsecond [default: 1000]"""
    overlap_streams: bool | None
    """Let the calls on different streams of a logged job overlap [default: one after another]"""

class _RunRanks(TypedDict, total=False):
    ranks: int | None
    """The number of ranks of a pattern, or to which a traced job is widened"""
    size: Quantity | None
    """The message size of a pattern, or the largest buffer of an MSCCL or MSCCL++ file"""
    root: int | None
    """The root of a pattern that has one [default: 0]"""
    seed: int | None
    """Fixes every random choice [default: 0]"""
    matrix: _File | None
    """For alltoallv, a CSV whose row i and column j hold the bytes from rank i to rank j"""
    nway: int | None
    """Messages in each round of nwaydissemination [default: 1]"""
    segmentsize: Quantity | None
    """Segment of pipelinedring and pipelinedringdep [default: 1]"""
    a2av_skew_ratio: int | None
    """In linear_alltoallv, messages to the root have --size; others are drawn up to --size / N [default: 1]"""
    outcast: bool | None
    """In linear_alltoallv, the rank after the root sends --size to all"""
    rpl_dep_cmp: Quantity | None
    """In allreduce_recdoub, a send waits for this much computation and not for a receive"""
    nb: Quantity | None
    """Every rank also computes for this long, as beside a non-blocking collective"""
    nb_poll: Quantity | None
    """Cut that computation into slices of this length, between which messages progress"""
    cpu: Quantity | None
    """The lane of that computation [default: 0]"""
    step: int | None
    """Replay only the ProfilerStep with this number [default: the whole trace]"""
    compute_scale: Quantity | None
    """Multiply the time of every compute kernel and copy: 0.5 is a GPU twice as fast"""
    host_scale: Quantity | None
    """Multiply the time on the host and between kernels, which profiling lengthens"""
    groups: Path | None
    """A JSON file of the ranks in each group of a Chakra trace [default: one in its folder]"""

class _RunAlgo(TypedDict, total=False):
    algo: str | None
    """The algorithm of a collective: ring, tree, nvls, nvls-tree, pat, allpairs, allpairs-1step, halving-doubling, hierarchical or direct [default: the library's choice]"""
    proto: str | None
    """The protocol of a collective: ll, ll128 or simple [default: the library's choice]"""
    launch: Quantity | None
    """Who enqueues a collective: process (one for each GPU), thread (one for all the GPUs of a node) or graph [default: process]"""
    channels: int | None
    """The channels, or thread blocks, of a large collective [default: the library's choice]"""
    detail: Quantity | None
    """Simulate a collective chunk by chunk (full) or as a few flows (coarse) [default: by its size]"""

class _RunDatatype(TypedDict, total=False):
    datatype: Quantity | None
    """The type of a collective's elements, as nccl-tests names it [default: float]"""

class _RunRings(TypedDict, total=False):
    rings: Path | Iterable[Iterable[int]] | None
    """The rings of each node, as in NCCL_RINGS ('0 1 2 3|3 2 1 0'), or a graph file written by NCCL_GRAPH_DUMP_FILE [default: searched]"""

class _RunGrid(TypedDict, total=False):
    grid: str | Iterable[int] | None
    """The global lattice, as in 64.64.64.256"""
    mpi: str | Iterable[int] | None
    """The process grid, as in 2.2.2.8"""
    action: str | None
    """The fermion action [default: wilson] [one of: wilson, dwf, staggered, naive-staggered]"""
    ls: int | None
    """The fifth dimension of domain-wall fermions [default: 16]"""
    precision: str | None
    """The precision of the fields [default: fp32] [one of: fp32, fp64]"""
    checkerboard: bool | None
    """Apply the operator to one checkerboard, as DhopEO does"""
    overlap: bool | None
    """Compute the interior while the faces travel"""
    compress: bool | None
    """Send faces at half the precision"""
    comms_sequential: bool | None
    """Post each packet when the one before is complete"""
    comms_concurrent: bool | None
    """Post all packets at once; the default"""
    comms_threads: int | None
    """Deal sequential packets to so many chains [default: 1]"""
    shm_mpi: Quantity | None
    """0 sends within a node by direct copy, not through MPI [default: 1]"""
    node_block: str | Iterable[int] | None
    """The part of the process grid on each node [default: as Grid chooses]"""
    simd: str | None
    """Bytes in one of Grid's vectors [default: 64] [one of: 16, 32, 64]"""
    site_bytes: int | None
    """Bytes sent for each site of a face [default: by action and precision; 8 in a stencil]"""
    steps: int | None
    """Exchange so many times, one after another [default: 1]"""
    site_time: Quantity | None
    """Computation for each site [default: from the memory's bandwidth; 0 in a stencil]"""
    surface_time: Quantity | None
    """With --overlap, the second pass over each site of the surface [default: 3/4 of --site-time]"""
    call_time: Quantity | None
    """Fixed cost of each exchange [default: 75us, staggered 600us; 0 in a stencil]"""
    face_rate: Quantity | None
    """Memory traffic of the kernels that gather and merge faces [default: the memory's bandwidth]"""
    dimensions: int | None
    """Spread a stencil's --ranks over so many dimensions [default: 3]"""
    diagonals: bool | None
    """A stencil also exchanges edges and corners"""
    open_boundaries: bool | None
    """A stencil does not wrap round"""

class _RunPlan(TypedDict, total=False):
    plan: Path | None
    """A training plan in TOML, whose keys are named as the flags of `simgoal train`"""
    model: Path | None
    """A Hugging Face config.json, or a name such as llama3-8b, llama3-70b or mixtral-8x7b"""
    gpus: int | None
    """The GPUs of the job [default: all of --nodes, or the fewest nodes that hold the layout]"""
    layers: int | None
    """Transformer layers"""
    hidden: int | None
    """The width of the residual stream"""
    heads: int | None
    """Attention heads"""
    kv_heads: int | None
    """Key and value heads [default: --heads]"""
    head_dim: int | None
    """The width of one head [default: --hidden over --heads]"""
    ffn: int | None
    """The inner width of the MLP, or of one expert [default: 4 times --hidden]"""
    gated: bool | None
    """Whether the MLP has a gate, as SwiGLU does [default: false]"""
    vocab: int | None
    """The size of the vocabulary [default: 50257]"""
    tied_embeddings: bool | None
    """Whether the output layer uses the embedding's weights [default: false]"""
    seq: int | None
    """Tokens in a sequence [default: the model's, or 4096]"""
    experts: int | None
    """Routed experts in each layer; 0 for a dense model [default: 0]"""
    top_k: int | None
    """The experts that a token visits [default: 2]"""
    shared_ffn: int | None
    """The inner width of the shared experts, which every token visits [default: 0]"""
    expert_imbalance: Quantity | None
    """The tokens of the busiest expert-parallel rank, over the mean [default: 1]"""
    global_batch: int | None
    """Sequences in a step [default: about 4 million tokens]"""
    micro_batch: int | None
    """Sequences in a micro-batch [default: 1]"""
    tp: int | None
    """The degree of tensor parallelism [default: 1]"""
    pp: int | None
    """Pipeline stages [default: 1]"""
    vpp: int | None
    """Chunks of layers on each stage; more than 1 interleaves the pipeline [default: 1]"""
    cp: int | None
    """The degree of context parallelism [default: 1]"""
    ep: int | None
    """The degree of expert parallelism, which divides --dp times --cp [default: 1]"""
    dp: int | None
    """The degree of data parallelism [default: what the other degrees leave of --gpus]"""
    first_layers: int | None
    """The layers in the pipeline's first chunk [default: an even share]"""
    last_layers: int | None
    """The layers in its last chunk [default: an even share]"""
    zero: int | None
    """Shard nothing (0), the optimizer (1), also gradients (2), or also weights as FSDP does (3) [default: 1]"""
    sequence_parallel: bool | None
    """Whether norms and residuals are split over the tensor-parallel ranks [default: true]"""
    recompute: str | None
    """What the backward pass computes again [default: none] [one of: none, selective, full]"""
    dtype: str | None
    """The type of the layers' matrix products [default: bf16] [one of: bf16, fp16, fp8]"""
    attention: str | None
    """The attention kernel [default: flash] [one of: flash, unfused]"""
    cp_mode: str | None
    """How context-parallel ranks exchange keys and values [default: ring] [one of: ring, a2a]"""
    tp_overlap: bool | None
    """Whether all tensor-parallel collectives run beside their matrix products [default: false]"""
    dp_overlap: bool | None
    """Whether data-parallel collectives run beside the passes [default: true]"""
    grad_bytes: int | None
    """The bytes of a gradient as it is summed: 2 or 4 [default: 4]"""

class _RunNoiseTrace(TypedDict, total=False):
    noise_trace: Path | None
    """Replay detours from a file: a start and a duration in nanoseconds on each line"""
    noise_cosched: bool | None
    """All ranks meet the detours at the same moments"""
    jitter: Quantity | None
    """Lengthen every calc and message overhead at random, on average by a time or a share: 2us, 5%"""
    jitter_shape: str | None
    """The distribution of the jitter [default: exponential] [one of: exponential, uniform, pareto]"""
    stragglers: Quantity | None
    """Slow down so many ranks, or such a share of them, drawn anew for each run: 2, 1%"""
    straggler_slowdown: Quantity | None
    """A straggler's calcs and overheads take this many times as long [default: 2]"""
    runs: int | None
    """Repeat with new noise, and report the median and the tail [default: 1]"""

class _RunThreads(TypedDict, total=False):
    threads: int | None
    """Use at most this many threads [default: one for each core]"""
    max_ranks: int | None
    """Refuse more ranks than this [default: 4194304]"""
    max_operations: int | None
    """Refuse more operations than this [default: 500000000]"""
    max_input_size: Quantity | None
    """Refuse an input that is larger than this after decompression [default: 64 GiB]"""
    max_document_size: Quantity | None
    """The same for a file that is read whole, such as XML, JSON or CSV [default: 256 MiB]"""
    max_nesting: int | None
    """Refuse XML or JSON that is nested deeper than this [default: 64]"""
    max_rows: int | None
    """Refuse more rows of measurements than this [default: 1000000]"""

class _CheckFormat(TypedDict, total=False):
    format: str | None
    """How to print the verdict [one of: text, json, csv] [default: text]"""

class _ExplainFormat(TypedDict, total=False):
    format: str | None
    """How to print the result [one of: text, json, csv] [default: text]"""

class _ExplainTop(TypedDict, total=False):
    top: int | None
    """How many operations, ranks and links to list [default: 5]"""
    quick: bool | None
    """Leave out the tolerances, which take a dozen or more reruns for each link class"""

class _PredictRanks(TypedDict, total=False):
    ranks: int | None
    """The number of ranks [default: every GPU of the nodes]"""
    r: int | None
    """The root of a broadcast or a reduction [default: 0]"""
    root: int | None
    """The root of a broadcast or a reduction [default: 0]"""
    split: Quantity | None
    """Groups that run at once, as in NCCL_TESTS_SPLIT: 'MOD 8', 'DIV 8', 'AND 0x7' or 'OR 0x7'"""
    all_algorithms: bool | None
    """Show every algorithm by size, with the winner, its margin and the crossovers"""
    bound: bool | None
    """Also give the bandwidth that no algorithm can beat, and the links that set it"""
    plot: Path | None
    """Draw time and bus bandwidth by size, as SVG or PNG"""
    b: Quantity | None
    """The first size [default: 8, or the smallest that a file is meant for]"""
    minbytes: Quantity | None
    """The first size [default: 8, or the smallest that a file is meant for]"""
    e: Quantity | None
    """The largest size [default: 16G, or for a file its own limit or 1G]"""
    maxbytes: Quantity | None
    """The largest size [default: 16G, or for a file its own limit or 1G]"""
    f: int | None
    """The factor between sizes [default: 2]"""
    stepfactor: int | None
    """The factor between sizes [default: 2]"""
    i: Quantity | None
    """The step between sizes, in place of a factor"""
    stepbytes: Quantity | None
    """The step between sizes, in place of a factor"""
    g: int | None
    """The GPUs of each thread; above 1, that many on a node and --launch thread"""
    ngpus: int | None
    """The GPUs of each thread; above 1, that many on a node and --launch thread"""
    G: int | None
    """Above 0, the same as --launch graph"""
    cudagraph: int | None
    """Above 0, the same as --launch graph"""
    d: Quantity | None
    """The type of a collective's elements, as nccl-tests names it [default: float]"""
    datatype: Quantity | None
    """The type of a collective's elements, as nccl-tests names it [default: float]"""

class _SweepVary(TypedDict, total=False):
    vary: Mapping[str, Any] | Iterable[str] | None
    """A key of the topology, L o g G O S, `input`, or any flag below such as size, ranks, algo, topo, nodes or seed; its values are a,b,c or 1KiB:1GiB:x2 or 0:10us:+500ns"""
    out: Path | None
    """Write CSV here, and keep each finished point in FILE.sweep, so that the same command resumes"""
    restart: bool | None
    """Discard the sweep that was written to --out before"""
    format: str | None
    """How to print the result [default: csv, and nothing with --out] [one of: text, json, csv]"""
    plot: Path | None
    """Draw the makespans, as .svg or .png"""
    plot_kind: str | None
    """What --plot draws [default: lines, unless there would be more than seven] [one of: lines, heat-map]"""
    memory: Quantity | None
    """Run fewer points at once to stay within this [default: 3/4 of the free memory]"""
    max_points: int | None
    """Refuse more points than this [default: 1000000]"""
    slurm: bool | None
    """Submit a job array, wait for it, and resubmit the shards that it leaves unfinished"""
    shards: int | None
    """The number of tasks in the array [default: 32, or one for each point]"""
    sbatch: Iterable[str] | None
    """Options for sbatch, as in --sbatch '--partition=cpu --time=30 --cpus-per-task=8'"""
    no_wait: bool | None
    """Return once the job is submitted; its last task writes --out"""
    shard: Quantity | None
    """Run only part I of N, counted from 1; whichever part ends last writes --out"""
    merge: bool | None
    """Run nothing: write --out from its shards, or name the missing ones"""

class _TrainSearch(TypedDict, total=False):
    search: bool | None
    """Rank the layouts that fit in memory; degrees that are given as flags stay fixed"""
    top: int | None
    """How many layouts to list [default: 20]"""
    plot: Path | None
    """Draw the pipeline, or the layouts of a search, as .svg or .png"""
    seed: int | None
    """Fixes a random placement and the noise [default: 0]"""

class _GridsRanks(TypedDict, total=False):
    ranks: int | None
    """The number of ranks [default: one for each GPU]"""
    measured: _File | None
    """First fit the costs to a CSV of measured calls: mpi_grid,global_lattice,time_us,..."""

class _ValidatePlot(TypedDict, total=False):
    plot: Path | None
    """Draw measured against predicted times, with the errors, as SVG or PNG"""

class _ValidateMeasured(TypedDict, total=False):
    measured: _File | None
    """A measurement CSV, or output of nccl-tests, rccl-tests, OSU, perftest, Netgauge, TransferBench, nvbandwidth or NPKit; or a CSV of training steps. --collective, --ranks, --nodes and --launch supply what a file does not say"""
    backend: str | None
    """Run for real [one of: host, mpi, cuda, hip]"""
    repetitions: int | None
    """Time this many repetitions [default: 5 to 200, by the schedule's length]"""
    warmup: int | None
    """Run this many untimed repetitions first [default: up to 500, by the schedule's length]"""
    samples: Path | None
    """Save every repetition's times, with a description of the machine"""
    largest: Quantity | None
    """calibrate: send no larger message than this [default: 64MiB]"""

class _ValidateCollective(TypedDict, total=False):
    collective: str | None
    """The collective of a log that does not name it"""
    in_place: bool | None
    """Take the in-place times of nccl-tests and rccl-tests"""

class _ValidateTimeout(TypedDict, total=False):
    timeout: Quantity | None
    """Fail if one repetition takes longer, as in 30s [default: 20s and more for a long schedule]"""
    blocks: int | None
    """cuda, hip: the most thread blocks that move one lane's bytes [default: 32]"""
    device_buffers: str | None
    """mpi: send from and to this vendor's GPU memory [one of: cuda, hip]"""
    mpi_library: Path | None
    """mpi: load this library [default: the one that suits the launcher]"""

class _CalibrateOut(TypedDict, total=False):
    out: Path | None
    """Where to write the fitted topology; - for standard output"""
    ranks: int | None
    """The number of ranks to run, or of a log that does not say it"""
    plot: Path | None
    """Draw measured against fitted times, with the errors, as SVG or PNG"""

class _DiagnoseMeasured(TypedDict, total=False):
    measured: _File | None
    """Output of nccl-tests or rccl-tests, best with NCCL_DEBUG=INFO, or a measurement CSV"""
    baseline: _File | None
    """The same jobs from when the cluster was well"""
    plot: Path | None
    """Draw the slowdown by size, and the matrix of hosts, as SVG or PNG"""

class _DiagnoseRanks(TypedDict, total=False):
    ranks: int | None
    """The ranks of a log that does not state them"""

class _TuneOut(TypedDict, total=False):
    out: Path | None
    """Where to write the tuner's file; - for standard output"""
    plugin: str | None
    """What will read the file [default: nccl or rccl, by the machine] [one of: nccl, nccl-patched, rccl]"""
    measured: _File | None
    """Runs with NCCL_ALGO or NCCL_PROTO set, and best also without: logs, or a measurement CSV"""
    launch: Quantity | None
    """Who enqueues the calls: process, thread or graph [default: process]"""
    datatype: Quantity | None
    """The type of the elements, as nccl-tests names it [default: float]"""
    format: str | None
    """How to print the gains [one of: text, json, csv] [default: text]"""
    topo: _File | None
    """A topology file, best a calibrated one, or a preset such as h100"""
    nodes: int | Iterable[int] | None
    """The node counts to tune for, as in 1,2,4 [default: those of the runs, or else one]"""
    ranks_per_node: int | None
    """Put this many ranks on a node [default: one on each GPU]"""
    set: Settings | None
    """Change a value of the topology, as in network.bandwidth=800Gb/s"""

class _SelftestSchedules(TypedDict, total=False):
    schedules: int | None
    """Run this many seeded random schedules [default: 32]"""
    backend: str | None
    """What to test [default: cuda, or where that is missing, hip] [one of: host, mpi, cuda, hip]"""

class _TopoListFormat(TypedDict, total=False):
    format: str | None
    """How to print the list [one of: text, json, csv] [default: text]"""

class _TopoShowRanks(TypedDict, total=False):
    ranks: int | None
    """Place this many ranks [default: one on each GPU]"""
    plot: Path | None
    """Draw the machine, as SVG or PNG"""
    toml: bool | None
    """Print the topology's file, with what --set changed, to copy and edit"""

class _TopoImportPreset(TypedDict, total=False):
    preset: _File | None
    """Take what the file lacks from this preset; a network's nodes may also come from a topology file [default: the preset that matches its GPUs]"""
    oversubscription: Quantity | None
    """For topology.conf: what a leaf switch takes in over what its uplinks carry, as 2 or 2:1"""
    out: Path | None
    """The file to write [default: standard output]"""

class RunKeywords(_RunFormat, _RunPlot, _RunReport, _RunTopo, _RunNodes, _RunLoggops_l, _RunPattern, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunNoiseTrace, _RunThreads): ...

class CheckKeywords(_RunTopo, _RunNodes, _RunLoggops_l, _RunPattern, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunThreads, _CheckFormat): ...

class ExplainKeywords(_RunPlot, _RunReport, _RunTopo, _RunNodes, _RunLoggops_l, _RunPattern, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunNoiseTrace, _RunThreads, _ExplainFormat, _ExplainTop): ...

class GenKeywords(_RunTopo, _RunNodes, _RunLoggops_l, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunThreads): ...

class ConvertKeywords(_RunTopo, _RunNodes, _RunLoggops_l, _RunPattern, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunThreads): ...

class PredictKeywords(_RunReport, _RunTopo, _RunNodes, _RunAlgo, _RunRings, _RunThreads, _ExplainFormat, _PredictRanks): ...

class SweepKeywords(_RunReport, _RunTopo, _RunNodes, _RunLoggops_l, _RunPattern, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunNoiseTrace, _RunThreads, _SweepVary): ...

class TrainKeywords(_RunReport, _RunTopo, _RunNodes, _RunAlgo, _RunDatatype, _RunRings, _RunPlan, _RunNoiseTrace, _RunThreads, _ExplainFormat, _TrainSearch): ...

class GridsKeywords(_RunTopo, _RunNodes, _RunLoggops_l, _RunGrid, _RunThreads, _ExplainFormat, _GridsRanks): ...

class ValidateKeywords(_RunReport, _RunTopo, _RunNodes, _RunLoggops_l, _RunPattern, _RunRanks, _RunAlgo, _RunDatatype, _RunRings, _RunGrid, _RunPlan, _RunThreads, _ExplainFormat, _ValidatePlot, _ValidateMeasured, _ValidateCollective, _ValidateTimeout): ...

class CalibrateKeywords(_RunReport, _RunTopo, _RunNodes, _RunLoggops_l, _RunAlgo, _RunDatatype, _RunRings, _RunThreads, _ExplainFormat, _ValidateMeasured, _ValidateCollective, _ValidateTimeout, _CalibrateOut): ...

class DiagnoseKeywords(_RunReport, _RunTopo, _RunNodes, _RunAlgo, _RunDatatype, _RunRings, _RunThreads, _ExplainFormat, _ValidateCollective, _DiagnoseMeasured, _DiagnoseRanks): ...

class TuneKeywords(_RunThreads, _ValidateCollective, _DiagnoseRanks, _TuneOut): ...

class SelftestKeywords(_RunThreads, _ExplainFormat, _ValidateTimeout, _SelftestSchedules): ...

class TopoListKeywords(_RunThreads, _TopoListFormat): ...

class TopoShowKeywords(_RunNodes, _RunRings, _RunThreads, _ExplainFormat, _TopoShowRanks): ...

class TopoImportKeywords(_RunThreads, _TopoImportPreset): ...
