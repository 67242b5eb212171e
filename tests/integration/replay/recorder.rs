//! RCCL's recorder, in both forms.

use std::fs;

use serde_json::Value;

use super::{BYTES_ONLY, MEBIBYTE, replay, result};
use crate::support::{Folder, in_repository};

/// The log of one process in both forms, as RCCL's `recorder.cc` writes them.
struct Recorder {
    rank: i32,
    text: String,
    binary: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Call {
    comm: u64,
    size: i32,
    rank: i32,
    count: u64,
    root: i32,
    source: u64,
    captured: i32,
    id: u64,
}

impl Recorder {
    fn new(rank: i32, size: i32) -> Self {
        let mut recorder = Self { rank, text: "{\n  version : 1,\n".into(), binary: Vec::new() };
        let init = Call { comm: 0xa, size, rank, root: rank, id: 77, ..Call::default() };
        let fields =
            format!("comm : 0xa, size : {size}, uniqueID : 77, rank : {rank}, dev : {rank}");
        recorder.entry("CommInitDev", 17, &fields, init);
        recorder
    }

    fn record(&mut self, kind: i32, call: Call) {
        let Call { comm, size, rank, count, root, source, captured, id } = call;
        let ints = |values: &[i32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let longs = |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let parts: [Vec<u8>; 8] = [
            ints(&[500 + self.rank, 500, self.rank, -1]),
            longs(&[1.7e12f64.to_bits(), 0]),
            ints(&[captured, kind]),
            longs(&[0, source, source, 0, 0, 0, 0, 0, count]),
            ints(&[0, 0, root, size]),
            longs(&[comm, 0]),
            ints(&[0, rank]),
            longs(&[id]),
        ];
        self.binary.extend(parts.concat());
    }

    fn entry(&mut self, name: &str, kind: i32, fields: &str, call: Call) {
        let context = format!("thread : 500, device : {}, captured : {}", self.rank, call.captured);
        self.text +=
            &format!("  {name} : [{fields}, context : [time : 1.0, {context}, graphID : 0 ]],\n");
        self.record(kind, call);
    }

    fn call(&mut self, name: &str, kind: i32, call: Call) {
        let Call { comm, size, rank, count, root, source, .. } = call;
        let buffer = format!("[addr : {source:#x}, base : (nil), size : 999]");
        let fields = format!(
            "opCount : 0, sendbuff : {buffer}, recvbuff : {buffer}, acc : (nil), count : {count}, \
             datatype : 0, op : 0, root : {root}, comm : {comm:#x}, nranks : {size}, \
             stream : (nil), task : 0, globalrank : {rank}"
        );
        self.entry(name, kind, &fields, call);
    }

    fn group(&mut self, calls: impl FnOnce(&mut Self)) {
        self.text += "  {\n";
        self.record(13, Call::default());
        calls(self);
        self.text += "  },\n";
        self.record(14, Call::default());
    }
}

/// Replays both forms, which must agree. `calls` gets a call on the communicator of all.
fn replay_both(size: i32, calls: impl Fn(&mut Recorder, Call)) -> Value {
    let (mut folder, mut names) = (Folder::new(), String::new());
    for rank in 0..size {
        let mut recorder = Recorder::new(rank, size);
        calls(&mut recorder, Call { comm: 0xa, size, rank, count: 1001, ..Call::default() });
        let name = format!("job.{}.host", 500 + rank);
        folder = folder.with(&format!("{name}.json"), recorder.text + "}\n");
        folder = folder.with(&format!("{name}.bin"), recorder.binary);
        names += &format!("{name}.json ");
    }
    let run = |names: &str| folder.run(&format!("{names} {BYTES_ONLY} --format json")).json();
    let (text, binary) = (run(&names), run(&names.replace(".json", ".bin")));
    assert_eq!(text["warnings"], Value::Array(Vec::new()));
    assert_eq!(result(text.clone()), result(binary));
    text
}

#[test]
fn a_captured_call_counts_when_its_graph_runs_and_bcast_counts_once() {
    let report = replay_both(2, |recorder, call| {
        for captured in [1, 0, 0] {
            recorder.call("Broadcast", 0, Call { captured, ..call });
        }
        recorder.call("Bcast", 12, call);
        recorder.record(0, call);
    });
    assert_eq!(report["bytes"], 3 * 1001);
}

#[test]
fn nested_groups_are_one() {
    let report = replay_both(2, |recorder, call| {
        let call = Call { count: MEBIBYTE + 1, root: 1 - call.rank, ..call };
        recorder.group(|recorder| {
            recorder.group(|recorder| recorder.call("Send", 6, call));
            recorder.call("Recv", 7, call);
        });
    });
    assert_eq!(report["makespan_ns"], MEBIBYTE);
}

#[test]
fn colours_and_keys_make_the_subgroups() {
    // Ranks 0 and 3 form one pair and ranks 1 and 2 the other, in each the higher one first.
    let report = replay_both(4, |recorder, call| {
        let (colour, key) = ([0, 1, 1, 0][call.rank as usize], 9 - call.rank);
        let fields = format!("comm : 0xa, color : 0, key : {colour}, newcomm : {key:#x}");
        recorder.entry("CommSplit", 21, &fields, Call { id: 0xa, size: colour, rank: key, ..call });
        let child = Call { comm: 0xb, size: 2, rank: i32::from(call.rank < 2), ..call };
        let count = 1001 + 1000 * colour as u64;
        recorder.call(
            ["Send", "Recv"][child.rank as usize],
            6 + child.rank,
            Call { count, root: 1 - child.rank, ..child },
        );
    });
    let finishes = [0, 1, 2, 3].map(|rank| report["ranks"][rank]["finish_ns"].clone());
    assert_eq!(finishes, [1000, 2000, 0, 0]);
}

#[test]
fn gather_scatter_and_alltoallv_move_their_counts() {
    let report = replay_both(2, |recorder, call| {
        recorder.call("Gather", 10, call);
        recorder.call("Scatter", 11, call);
        recorder.call("AllToAllv", 9, Call { root: -1, count: 0, ..call });
        let [sent, received]: [[u64; 2]; 2] =
            [[[1, 20], [1, 300]], [[300, 4], [20, 4]]][call.rank as usize];
        recorder.text.truncate(recorder.text.len() - 2);
        recorder.text += &format!(
            ", sendcounts : {sent:?}, sdispls : [0, 7], recvcounts : {received:?}, rdispls : [0, 7],\n"
        );
        let tail = [sent, [0, 7], received, [0, 7]].concat();
        recorder.binary.extend(tail.iter().flat_map(|value| value.to_le_bytes()));
    });
    assert_eq!(report["bytes"], 4 * 1001 + 325);
}

#[test]
fn the_sends_of_a_direct_allgather_are_not_replayed_twice() {
    for (source, messages) in [(0x1000, 2), (0x9000, 4)] {
        let report = replay_both(2, |recorder, call| {
            recorder.call("AllGather", 2, Call { source: 0x1000, ..call });
            let call = Call { source, root: 1 - call.rank, ..call };
            recorder.group(|recorder| {
                recorder.call("Send", 6, call);
                recorder.call("Recv", 7, call);
            });
        });
        assert_eq!(report["bytes"], messages * 1001);
    }
}

#[test]
fn a_cut_file_is_reported_and_another_layout_is_refused() {
    let example =
        |end: &str| fs::read(in_repository(&format!("goal/exchange.4711.node1.{end}"))).unwrap();
    let (text, binary) = (example("json"), example("bin"));
    let whole = result(replay(&text, "--topo mi300x").json());
    for cut in [&text[..text.len() - 20], &binary[..binary.len() - 20]] {
        assert_eq!(result(replay(cut, "--topo mi300x").exits(0, &["1 torn line"]).json()), whole);
    }
    let without_acc: Vec<u8> =
        binary.chunks(160).flat_map(|record| [&record[..64], &record[72..]].concat()).collect();
    replay(without_acc, "").exits(2, &["record 2", "160 bytes"]);
}
