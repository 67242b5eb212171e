//! What a sweep's results depend on, so that rows of different sweeps are never mixed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use flate2::CrcWriter;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::Topology;
use crate::base::call;
use crate::schedule::Draft;

const VERSION: &str = "the version of simgoal";

/// Flags with their values, and files with their checksums.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Inputs(BTreeMap<String, String>);

impl Inputs {
    pub(crate) fn new() -> Self {
        Self([(VERSION.to_owned(), env!("CARGO_PKG_VERSION").to_owned())].into())
    }

    /// The version of simgoal that ran the sweep.
    pub(super) fn version(&self) -> &str {
        self.0.get(VERSION).map_or("unknown", String::as_str)
    }

    /// Adds `values` to what `name` stands for.
    pub(crate) fn add(&mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) {
        let digest = self.0.entry(name.to_owned()).or_default();
        let values = values.into_iter().fold(digest.clone(), |all, one| all + "\0" + one.as_ref());
        *digest = checksum(values.as_bytes()).unwrap_or_default();
    }

    /// Adds the content of a file, or the name of one that cannot be read.
    pub(crate) fn add_path(&mut self, name: &str, path: &Path) {
        let sum = lent_content(path).map_or_else(|| file_checksum(path), |it| checksum(&it[..]));
        self.add(name, [sum.unwrap_or_else(|_| path.display().to_string())]);
    }

    /// The name of something that is not the same in `other`. Any version may go on with a sweep.
    pub(super) fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let mut names = self.0.keys().chain(other.0.keys()).filter(|&name| name != VERSION);
        names.find(|&name| self.0.get(name) != other.0.get(name)).map(String::as_str)
    }
}

/// Of an object that stands in for a file.
fn lent_content(path: &Path) -> Option<Vec<u8>> {
    let file = call::lent::<Vec<u8>>(path).map(|content| content.to_vec());
    file.or_else(|| Some(call::lent::<Topology>(path)?.fingerprint().into()))
        .or_else(|| Some(Draft::of(&*call::lent(path)?).encode_to_vec()))
}

pub(super) fn file_checksum(path: &Path) -> io::Result<String> {
    checksum(io::BufReader::with_capacity(1 << 16, File::open(path)?))
}

/// The length and the CRC-32, which notice any accidental change at the speed of reading.
pub(super) fn checksum(mut content: impl io::Read) -> io::Result<String> {
    let mut sum = CrcWriter::new(io::sink());
    let length = io::copy(&mut content, &mut sum)?;
    Ok(format!("{length}-{:08x}", sum.crc().sum()))
}
