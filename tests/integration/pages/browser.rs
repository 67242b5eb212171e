//! What headless Chromium makes of a page.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde::Deserialize;

use crate::support::{Folder, Run, program};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --hide-scrollbars";
/// None of these can run, load or submit anything, other than by an address.
const TAGS: &str = "html head meta title link style body main section footer h1 h2 h3 p ul li dl dt \
                    dd div span pre code details summary table thead tbody tr th td figure \
                    figcaption img svg rect line polyline polygon circle text";

/// A page at one width; `inspect.js` fills it in.
#[derive(Debug, Deserialize)]
pub(super) struct Seen {
    tags: Vec<String>,
    handlers: Vec<String>,
    addresses: Vec<String>,
    requests: u32,
    /// The pixels by which the page scrolls sideways.
    overflow: f64,
    pub(super) figures: u32,
    pictures: u32,
    smallest_label: f64,
    cut_labels: Vec<String>,
    pub(super) text: String,
    pub(super) answer: String,
    pub(super) warnings: Vec<String>,
    pub(super) rows: Vec<String>,
    pub(super) command: String,
    pub(super) topologies: Vec<String>,
}

impl Seen {
    fn assert_sound(&self) {
        let command: String = self.command.chars().take(200).collect();
        let is_known = |tag: &&String| TAGS.split_whitespace().any(|known| known == *tag);
        assert_eq!(self.tags.iter().find(|tag| !is_known(tag)), None, "{command}");
        assert_eq!(self.handlers.first(), None, "{command}");
        let is_inline = |it: &&String| ["data:,", "data:image/png;base64,"].contains(&it.as_str());
        assert_eq!(self.addresses.iter().find(|it| !is_inline(it)), None, "{command}");
        assert_eq!((self.requests, self.overflow), (0, 0.0), "{command}");
        assert_eq!(self.pictures, self.figures, "{command}");
        assert!(self.smallest_label >= 9.0, "{} px: {command}", self.smallest_label);
        assert_eq!(self.cut_labels.first(), None, "{command}");
    }
}

/// Asserts that each page is small, loads and runs nothing, and fits a phone and a desktop.
/// `None` without Chromium.
pub(super) fn open(pages: &[String]) -> Option<Vec<Seen>> {
    pages.iter().for_each(|page| assert!(page.len() < 5_000_000, "{} bytes", page.len()));
    let mut chromium = Command::new(program("chromium")?);
    let pages = serde_json::to_string(pages).unwrap().replace('<', "\\u003c");
    let script = format!("const PAGES = {pages};\n{}", include_str!("inspect.js"));
    let harness = format!("<!DOCTYPE html><meta charset=utf-8><body><script>{script}</script>");
    let folder = Folder::new().with("harness.html", harness);
    let is_root = folder.path("harness.html").metadata().unwrap().uid() == 0;
    chromium.args(FLAGS.split_whitespace()).args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    let output = chromium.arg("--dump-dom").arg(folder.path("harness.html")).output().unwrap();
    let dom = Run::from(output).succeeds().stdout;
    let json = dom.split("<body>").nth(1).unwrap().split("</body>").next().unwrap();
    let seen: Vec<[Seen; 2]> = serde_json::from_str(json).unwrap();
    seen.iter().flatten().for_each(Seen::assert_sound);
    Some(seen.into_iter().map(|[phone, _]| phone).collect())
}
