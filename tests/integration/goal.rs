//! GOAL files, from reading to finish times.

use std::io::Write;
use std::process::Stdio;

use flate2::write::GzEncoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::Value;

use crate::support::{Folder, Run, finish_times, quoted, shared, simgoal};

/// With LogGOPSim's defaults, rank 0 ends at 100 + o and rank 1 at 100 + o + L + o + 7G + 50.
const CLEAN: &str = "num_ranks 2
rank 0 {
l1: calc 100
l2: send 8b to 1 tag 3
l2 requires l1
}
rank 1 {
l1: recv 8b from 0 tag 3
l2: calc 50
l2 requires l1
}
";
const CLEAN_TIMES: [f64; 2] = [1600.0, 5692.0];

fn run(content: impl AsRef<[u8]>) -> Run {
    Folder::new().with("a.goal", content).run("a.goal --format json")
}

/// Every row of the reference table, as file, flags, outcome and finish times.
fn expected_rows() -> Vec<(String, String, String, Vec<f64>)> {
    let Some(folder) = shared("data/goal") else { return Vec::new() };
    let mut table = csv::Reader::from_path(folder.join("expected.csv")).unwrap();
    let row = |row: csv::StringRecord| {
        let times = row[3].split_whitespace().map(|time| time.parse().unwrap()).collect();
        (quoted(folder.join(&row[0])), row[1].to_owned(), row[2].to_owned(), times)
    };
    let rows: Vec<_> = table.records().map(Result::unwrap).map(row).collect();
    assert!(rows.len() > 100);
    rows
}

#[test]
fn every_reference_row_holds_on_every_rank() {
    for (file, flags, outcome, times) in expected_rows() {
        let run = simgoal(&format!("{file} {flags} --format json"));
        let status = ["ok", "stuck", "refused"].iter().position(|name| *name == outcome).unwrap();
        assert_eq!(run.status, Some(status as i32), "{file}: {}", run.stderr);
        match status {
            0 => assert_eq!(finish_times(run), times, "{file} {flags}"),
            _ => assert_eq!(run.stdout, "", "{file}"),
        }
    }
}

#[test]
fn exports_give_the_same_times_when_read_back() {
    let folder = Folder::new();
    let finishing = expected_rows()
        .into_iter()
        .filter(|row| row.2 == "ok" && !row.0.contains("fractional_calc"));
    for (file, flags, _, times) in finishing.step_by(3) {
        folder.run(&format!("convert {file} --out a.bin")).succeeds();
        folder.run("convert a.bin --out b.goal").succeeds();
        assert_eq!(
            finish_times(folder.run(&format!("b.goal {flags} --format json"))),
            times,
            "{file}"
        );
    }
}

#[test]
fn binary_output_is_txt2bins_byte_for_byte() {
    let Some(data) = shared("data/goal") else { return };
    for name in ["schedgen__schedule", "llamp__non_blocking"] {
        let folder = Folder::new();
        folder
            .run(&format!(
                "convert {} --out a.bin",
                quoted(data.join(format!("public/{name}.goal")))
            ))
            .succeeds();
        let expected = std::fs::read(data.join(format!("binary/{name}.bin"))).unwrap();
        assert_eq!(std::fs::read(folder.path("a.bin")).unwrap(), expected, "{name}");
    }
}

#[test]
fn wide_tags_and_cpus_are_renumbered_for_txt2bin() {
    let text = CLEAN.replace("tag 3", "tag 5000000001 cpu 70000");
    let folder = Folder::new().with("a.goal", text);
    folder
        .run("convert a.goal --out b.goal")
        .exits(0, &["tags are numbered afresh", "cpus are numbered afresh"]);
    assert!(folder.read("b.goal").contains("send 8b to 1 tag 1 cpu 1\n"));
    assert_eq!(finish_times(folder.run("b.goal --format json")), CLEAN_TIMES);
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n  "),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace('\n', "; "),
        CLEAN.replace(" {", "\n{"),
        CLEAN.replace(": ", ":").replace("8b", "8 b"),
        CLEAN.replace("8b", "8").replace("100", "0.1us"),
        CLEAN.replace("l1", "first").replace("l2", "send"),
        CLEAN.replace("l1", "l01").replace("l2", "l1"),
        CLEAN.replace('\n', " // } /* #\n"),
        CLEAN.replace('\n', " /* }\n rank 0 { // */\n"),
        CLEAN.replace('\n', "# é\n"),
        CLEAN.to_uppercase(),
        format!("\u{feff}{CLEAN}"),
        format!("My first schedule\n\n{CLEAN}"),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(
            finish_times(run(&content)),
            CLEAN_TIMES,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }
}

#[test]
fn compressed_files_of_several_members_are_read_whole() {
    let gzip = |half: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(half.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |half: &str| compress_to_vec(half.as_bytes(), CompressionLevel::Fastest);
    let (front, back) = CLEAN.split_at(CLEAN.find("rank 1").unwrap());
    for whole in [[gzip(front), gzip(back)].concat(), [zstd(front), zstd(back)].concat()] {
        assert_eq!(finish_times(run(&whole)), CLEAN_TIMES);
        run(&whole[..whole.len() - 9]).exits(2, &["cannot read a.goal"]);
    }
}

#[test]
fn reads_from_a_pipe() {
    let folder = Folder::new();
    let mut command = folder.command("- --format json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(CLEAN.as_bytes()).unwrap();
    assert_eq!(finish_times(child.wait_with_output().unwrap().into()), CLEAN_TIMES);
}

#[test]
fn a_file_of_many_pieces_keeps_its_order_comments_and_line_numbers() {
    let ranks = 40_000;
    let block =
        |rank: u32| format!("/* }} */ rank {rank} {{ // }}\n/**/calc {rank}/*\n}}**/\n}}\n");
    let text = format!("num_ranks {ranks}\n{}", (0..ranks).rev().map(block).collect::<String>());
    assert_eq!(finish_times(run(&text)), (0..ranks).map(f64::from).collect::<Vec<_>>());
    run(format!("{text}oops\n")).exits(2, &[&format!("a.goal:{}", 2 + 4 * ranks)]);
}

#[test]
fn a_block_longer_than_a_piece_is_read_whole() {
    let filler = format!("{}\n", " ".repeat(1 << 20)).repeat(20);
    assert_eq!(
        finish_times(run(CLEAN.replacen("l2 requires", &format!("{filler}l2 requires"), 1))),
        CLEAN_TIMES
    );
}

#[test]
fn bad_text_gets_its_cause_line_and_excerpt() {
    for (good, bad, line, cause) in [
        ("calc 100", "calc -100", 3, "negative"),
        ("calc 100", "calc 99999999999999999999", 3, "213 days"),
        ("calc 100", "clac 100", 3, "did you mean `calc`"),
        ("calc 100", "calc 100 gpu_id 3", 3, "`gpu_id`"),
        ("calc 100", "AllReduce 8 bytes", 3, "intermediate"),
        ("calc 100", "put 8b to 1", 3, "Portals"),
        ("to 1", "to 2", 4, "rank 2 does not exist"),
        ("to 1", "to -1", 4, "a send cannot use -1"),
        ("to 1", "from 1", 4, "expected `to`"),
        ("to 1 tag 3", "to 1 tag 3 tag 4", 4, "twice"),
        ("to 1 tag 3", "to 1 tag 18446744073709551616", 4, "a tag"),
        ("requires l1", "requires l7", 5, "`l7` is not defined in rank 0"),
        ("l2 requires", "l2 needs", 5, "`requires`"),
        ("l2 requires", "l9 requires", 5, "`l9` is not defined"),
        ("rank 1 {", "rank 2 {", 7, "rank 2 does not exist"),
        ("num_ranks 2", "num_ranks 0", 1, "at least one rank"),
        ("num_ranks 2", "num_ranks two", 1, "the number of ranks"),
        ("num_ranks 2", "num_ranks 99999999999", 1, "--max-ranks"),
    ] {
        run(CLEAN.replacen(good, bad, 1)).exits(2, &[&format!("a.goal:{line}:"), cause, bad]);
    }
}

#[test]
fn bad_structure_is_refused() {
    run("").exits(2, &["empty"]);
    run("hello\n").exits(2, &["no schedule", "a.goal:1"]);
    run(CLEAN.replace("num_ranks 2", "")).exits(2, &["num_ranks", "a.goal:2"]);
    run(CLEAN.replace("rank 1 {", "rank 0 {")).exits(2, &["has a block already", "a.goal:7"]);
    run(&CLEAN[..CLEAN.len() - 2]).exits(2, &["rank 1 has no closing", "a.goal:7"]);
    run(CLEAN.replace("rank 1", "/* rank 1")).exits(2, &["no `*/`", "a.goal:7"]);
    run(format!("{CLEAN}calc 1")).exits(2, &["outside", "a.goal:12"]);
}

#[test]
fn a_repeated_label_warns_until_a_dependency_uses_it() {
    let report = run("num_ranks 1\nrank 0 {\na: calc 1\na: calc 2\n}").json();
    assert_eq!(report["makespan_ns"], 3);
    assert!(report["warnings"][0].as_str().unwrap().contains("`a` at a.goal:4"));
    run("num_ranks 1\nrank 0 {\na: calc 1\nb: calc 1\nb requires a\na: calc 2\n}")
        .exits(2, &["more than once", "a.goal:5"]);
}

#[test]
fn a_damaged_binary_is_refused() {
    let folder = Folder::new().with("a.goal", CLEAN);
    folder.run("convert a.goal --out a.bin").succeeds();
    let whole = std::fs::read(folder.path("a.bin")).unwrap();
    let patched =
        |at: usize, bytes: &[u8]| run([&whole[..at], bytes, &whole[at + bytes.len()..]].concat());
    let first_rank = 14 + 2 * 16;
    run(&whole[..whole.len() - 1]).exits(2, &["truncated"]);
    patched(0, &2342u64.to_le_bytes()).exits(2, &["--save-mem"]);
    patched(8, &u32::MAX.to_le_bytes()).exits(2, &["--max-ranks"]);
    patched(8, &4_000_000u32.to_le_bytes()).exits(2, &["truncated"]);
    patched(first_rank, &1000u32.to_le_bytes()).exits(2, &["counts of rank 0"]);
    patched(first_rank + 12, &[5]).exits(2, &["dependencies of rank 0"]);
    patched(first_rank + 16, &[9]).exits(2, &["unknown kind"]);
}

#[test]
fn limits_refuse_and_flags_move_them() {
    let folder = Folder::new().with("a.goal", CLEAN);
    for (flag, enough) in
        [("--max-ranks", 2), ("--max-operations", 4), ("--max-input-size", CLEAN.len())]
    {
        folder.run(&format!("a.goal {flag} {}", enough - 1)).exits(2, &[flag, "a.goal"]);
        let report: Value = folder.run(&format!("{flag} {enough} a.goal --format json")).json();
        assert_eq!(report["operations"], 4);
    }
}
