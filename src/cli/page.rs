//! The flag that writes a page.

use clap::builder::{PathBufValueParser, TypedValueParser, ValueParser, ValueParserFactory};

use super::reply::Context;
use crate::Topology;
use crate::report::page::{Page, PageFile};

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct PageArgs {
    /// Write one page to pass on: the answer, its plots and tables, and how to repeat it
    #[arg(long, value_name = "FILE.html")]
    report: Option<PageFile>,
}

impl PageArgs {
    pub(super) fn is_given(&self) -> bool {
        self.report.is_some()
    }

    /// The page that is asked for, of a command that was given `topologies`.
    pub(super) fn page<'a>(
        &self,
        context: &Context,
        topologies: impl IntoIterator<Item = &'a Topology>,
    ) -> Option<Page> {
        let (file, topologies) = (self.report.clone()?, topologies.into_iter().cloned().collect());
        Some(Page::new(file, context.words.clone(), topologies))
    }
}

impl ValueParserFactory for PageFile {
    type Parser = ValueParser;

    fn value_parser() -> ValueParser {
        let checked = |path| Self::new(path).map_err(|error| error.one_line());
        PathBufValueParser::new().try_map(checked).into()
    }
}
