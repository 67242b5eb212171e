//! Writes a fuzzer's input to files and runs commands on them, so that a target reaches whatever
//! a user's file would. A command may refuse; it must not panic, overflow, hang or fill the memory.

mod mutate;

use std::sync::LazyLock;
use std::{env, fs};

pub use mutate::mutate;
use simgoal::cli::fuzzing::CommandLine;
use tempfile::TempDir;

const LIMITS: &str = "--max-ranks 64 --max-operations 5000 --max-input-size 1M";
/// A form feed parts an input into the files of a format that has several.
const NEXT_FILE: u8 = 0x0c;

/// Holds `machine.toml`, which loads faster than a preset, and a folder for each input's files.
static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let machine = include_str!("../../goal/pcie-servers.toml");
    let machine = format!("{machine}\n[gpu.compute]\nbf16_tflops = 300\n");
    fs::write(folder.path().join("machine.toml"), machine).unwrap();
    folder
});

/// The names of some files, and the commands that read them.
pub struct Case {
    files: &'static [&'static str],
    commands: Vec<CommandLine>,
}

impl Case {
    pub fn new(files: &'static [&'static str], lines: &[&str]) -> Self {
        let parse = |line| CommandLine::new(&format!("{line} {LIMITS}"));
        Self { files, commands: lines.iter().map(parse).collect() }
    }

    pub fn run(&self, input: &[u8]) {
        let folder = SCRATCH.path().join("files");
        let contents = input.splitn(self.files.len(), |&byte| byte == NEXT_FILE);
        for (name, content) in self.files.iter().zip(contents) {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let start = env::current_dir().unwrap();
        env::set_current_dir(&folder).unwrap();
        self.commands.iter().for_each(CommandLine::run);
        env::set_current_dir(start).unwrap();
        fs::remove_dir_all(folder).unwrap();
    }
}

/// Whether a line with `key` holds a number of four to seven digits. Such a machine is within the
/// limits, and takes many seconds to build.
pub fn asks_for_large_machine(input: &[u8], key: &str) -> bool {
    let is_large = |digits: &str| (4..=7).contains(&digits.len());
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines().filter(|line| line.contains(key));
    lines.any(|line| line.split(|letter: char| !letter.is_ascii_digit()).any(is_large))
}

/// Declares a fuzz target as a list of `files => command lines`.
#[macro_export]
macro_rules! target {
    (unless $is_skipped:expr; $($files:expr => $lines:expr),+ $(,)?) => {
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            $crate::mutate(data, size, max_size, seed)
        });
        libfuzzer_sys::fuzz_target!(|input: &[u8]| {
            static CASES: std::sync::LazyLock<Vec<$crate::Case>> =
                std::sync::LazyLock::new(|| vec![$($crate::Case::new($files, $lines)),+]);
            let is_skipped: fn(&[u8]) -> bool = $is_skipped;
            if !is_skipped(input) {
                CASES.iter().for_each(|case| case.run(input));
            }
        });
    };
    ($($cases:tt)+) => {
        $crate::target!(unless |_| false; $($cases)+);
    };
}
