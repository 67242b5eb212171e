//! A file or standard input as a stream of plain bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::base::call;
use crate::base::error::Location;
use crate::{Error, Limits, Result};

type Stream = Box<dyn Read + Send>;

const HEAD_LENGTH: u64 = 64 << 10;
/// No format has use for so many blanks in a row, and a small compressed file can hold billions.
const MOST_BLANKS: usize = 32 << 20;

/// An opened input, decompressed if it is gzip or zstd.
pub(crate) struct Source {
    path: PathBuf,
    head: Vec<u8>,
    /// Starts with the head.
    stream: Stream,
    limits: Limits,
    bytes_read: u64,
    /// How many of the last bytes were blanks or line ends.
    blanks: usize,
}

impl Source {
    /// Opens a file, or standard input for `-`.
    pub(crate) fn open(path: &Path, limits: &Limits) -> Result<Self> {
        super::output::check_not_an_output(path)?;
        if let Some(content) = call::lent::<Vec<u8>>(path) {
            return Self::new(path, Cursor::new(content.to_vec()), limits);
        }
        if path == Path::new("-") {
            return Self::new(path, io::stdin(), limits);
        }
        let file = File::open(path).map_err(|error| cannot_read(path, &error))?;
        Self::new(path, file, limits)
    }

    /// Reads `stream` as if it were the file at `path`.
    pub(crate) fn new(
        path: &Path,
        stream: impl Read + Send + 'static,
        limits: &Limits,
    ) -> Result<Self> {
        let look = |stream: Stream| peek(stream).map_err(|error| cannot_read(path, &error));
        let (head, stream) = match look(Box::new(stream))? {
            (head, stream) if head.starts_with(&[0x1f, 0x8b]) => {
                look(Box::new(MultiGzDecoder::new(stream)))?
            }
            (head, stream) if ZstdFrames::recognises(&head) => look(Box::new(ZstdFrames {
                input: BufReader::new(stream),
                decoder: FrameDecoder::new(),
            }))?,
            plain => plain,
        };
        Ok(Self { path: path.to_owned(), head, stream, limits: *limits, bytes_read: 0, blanks: 0 })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What messages call this input.
    pub(crate) fn name(&self) -> String {
        name_of(&self.path)
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The first 64 KiB, to tell a binary format by.
    pub(crate) fn head(&self) -> &[u8] {
        &self.head
    }

    /// The first 64 KiB, to tell a text format by.
    pub(crate) fn head_text(&self) -> String {
        encoding_rs::UTF_8.decode(&self.head).0.into_owned()
    }

    /// The same input as UTF-8 without a byte-order mark, for a reader that streams.
    pub(crate) fn decoded(self) -> Self {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let stream = decoder.utf8_passthru(true).strip_bom(true).build(self.stream);
        Self { stream: Box::new(stream), ..self }
    }

    /// Appends `length` bytes to `buffer`, or fewer at the end of the input, and says how many.
    pub(crate) fn read_into(&mut self, buffer: &mut Vec<u8>, length: u64) -> Result<usize> {
        let count = self.take(length).read_to_end(buffer);
        count.map_err(|error| error.downcast().unwrap_or_else(|it| cannot_read(&self.path, &it)))
    }

    fn check_limits(&mut self, fresh: &[u8]) -> Result<()> {
        let text = fresh.trim_ascii_end();
        self.blanks = if text.is_empty() { self.blanks } else { 0 } + fresh.len() - text.len();
        if self.blanks > MOST_BLANKS {
            let message = format!("a run of blanks is longer than {} MiB", MOST_BLANKS >> 20);
            return Err(Error::refused(message));
        }
        self.bytes_read += fresh.len() as u64;
        self.limits.check_input_size(self.bytes_read)
    }

    /// The whole input, for a format whose files are small.
    pub(crate) fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(&mut bytes, self.limits.document_size.0.saturating_add(1))?;
        let within = self.limits.check_document_size(bytes.len() as u64, "the file");
        within.map(|()| bytes).map_err(|error| error.at(Location::file(self.name())))
    }

    /// The whole input as text, for a format whose files are small. Line ends stay as they are.
    pub(crate) fn text(self) -> Result<String> {
        let text = String::from_utf8(self.decoded().bytes()?);
        Ok(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}

/// An input that passes a limit gives an [`io::Error`] that holds the refusal.
impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        call::stop_if_cancelled();
        let length = buffer.len().min(HEAD_LENGTH as usize);
        let count = self.stream.read(&mut buffer[..length])?;
        let within = self.check_limits(&buffer[..count]);
        within
            .map(|()| count)
            .map_err(|error| io::Error::other(error.at(Location::file(self.name()))))
    }
}

/// A whole small file as text.
pub(crate) fn read_text(path: &Path, limits: &Limits) -> Result<String> {
    Source::open(path, limits)?.text()
}

/// What messages call the input at `path`.
pub(crate) fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Whether `path` can be read only once.
pub(crate) fn is_pipe(path: &Path) -> bool {
    path == "-" || path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
}

fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("read {}", name_of(path)), error)
}

fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    (&mut stream).take(HEAD_LENGTH).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Every frame of a zstd file. The library's own reader stops after the first, and pzstd and
/// `cat` both write several.
struct ZstdFrames {
    input: BufReader<Stream>,
    decoder: FrameDecoder,
}

impl ZstdFrames {
    fn recognises(head: &[u8]) -> bool {
        matches!(head, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
    }

    fn start_frame(&mut self) -> io::Result<()> {
        match self.decoder.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => io::copy(&mut (&mut self.input).take(length.into()), &mut io::sink()).map(drop),
            started => started.map_err(io::Error::other),
        }
    }
}

impl Read for ZstdFrames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 {
            if !self.decoder.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.decoder.decode_blocks(&mut self.input, one_block).map_err(io::Error::other)?;
                continue;
            }
            let stated = self.decoder.get_checksum_from_data();
            if stated.is_some() && stated != self.decoder.get_calculated_checksum() {
                return Err(io::Error::other("the zstd checksum does not match"));
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.start_frame()?;
        }
        self.decoder.read(buffer)
    }
}
