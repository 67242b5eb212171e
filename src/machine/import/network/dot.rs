//! The part of Graphviz's dot language that a network file uses: nodes, edges and their `comment`.

use std::cmp::Reverse;

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take, take_till, take_until, take_while1};
use nom::character::complete::{char, multispace1, one_of};
use nom::combinator::{not, opt, recognize, value};
use nom::multi::{many0_count, many1_count};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::error::Location;
use crate::{Error, Result};

const MOST_OPEN_BRACES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Graph<'a> {
    /// In the order of their first mention.
    pub(super) nodes: Vec<&'a str>,
    pub(super) numbers: FxHashMap<&'a str, usize>,
    pub(super) edges: Vec<Edge<'a>>,
    pub(super) is_directed: bool,
}

#[derive(Debug)]
pub(super) struct Edge<'a> {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) comment: Option<&'a str>,
    /// Of its statement in the file.
    pub(super) offset: usize,
}

/// Skips white space and comments.
fn blank(text: &str) -> &str {
    let line =
        preceded(alt((tag("//"), tag("#"))), take_till(|letter| letter == '\n' || letter == '\r'));
    let block = delimited(tag("/*"), take_until("*/"), tag("*/"));
    let skipped: IResult<_, _, ()> = many0_count(alt((multispace1, line, block))).parse(text);
    skipped.map_or(text, |(rest, _)| rest)
}

fn identifier(text: &str) -> IResult<&str, &str, ()> {
    let within_quotes =
        recognize(many0_count(alt((is_not("\"\\"), preceded(char('\\'), take(1u8))))));
    let letters = take_while1(|letter: char| letter.is_alphanumeric() || "_.".contains(letter));
    let minus = recognize((char('-'), not(one_of("->"))));
    let plain = recognize(many1_count(alt((letters, minus))));
    alt((delimited(char('"'), within_quotes, char('"')), plain)).parse(blank(text))
}

fn symbol<'a>(symbol: &'static str) -> impl Fn(&'a str) -> IResult<&'a str, (), ()> {
    move |text| value((), tag(symbol)).parse(blank(text))
}

/// `digraph NAME {`, and whether the graph is directed.
fn opening(text: &str) -> Option<(&str, bool)> {
    let (mut rest, mut word) = identifier(text).ok()?;
    if word.eq_ignore_ascii_case("strict") {
        (rest, word) = identifier(rest).ok()?;
    }
    let is_directed = word.eq_ignore_ascii_case("digraph");
    let (rest, _) = (opt(identifier), symbol("{")).parse(rest).ok()?;
    (is_directed || word.eq_ignore_ascii_case("graph")).then_some((rest, is_directed))
}

pub(super) fn recognises(text: &str) -> bool {
    opening(text).is_some()
}

/// Any number of `[key = value, ...]`, and the `comment` among them.
fn attributes(mut text: &str) -> IResult<&str, Option<&str>, ()> {
    let mut comment = None;
    while let Ok((mut rest, ())) = symbol("[")(text) {
        let mut pair = (identifier, symbol("="), identifier, opt(alt((symbol(","), symbol(";")))));
        while let Ok((after, (key, (), text, _))) = pair.parse(rest) {
            (rest, comment) = (after, if key == "comment" { Some(text) } else { comment });
        }
        (text, ()) = symbol("]")(rest)?;
    }
    Ok((text, comment))
}

impl<'a> Graph<'a> {
    pub(super) fn read(file: &str, text: &'a str) -> Result<Self> {
        let offset = |rest: &str| text.len() - blank(rest).len();
        let error = |rest: &str, message: &str| {
            Error::refused(message).at(Location::span(
                file,
                text.as_bytes(),
                offset(rest)..offset(rest) + 1,
            ))
        };
        let (mut rest, is_directed) =
            opening(text).ok_or_else(|| error(text, "a dot file begins with `digraph NAME {`"))?;
        let mut graph = Self { is_directed, ..Self::default() };
        // For each open brace, the comment that `edge [comment = ...]` gives the edges within it.
        let mut defaults = vec![None];
        while let Some(&default) = defaults.last() {
            if let Ok((after, ())) = symbol("}")(rest) {
                rest = after;
                defaults.pop();
            } else if let Ok((after, ())) = symbol("{")(rest) {
                if defaults.len() == MOST_OPEN_BRACES {
                    return Err(error(rest, "the braces are nested too deeply"));
                }
                rest = after;
                defaults.push(default);
            } else if blank(rest).is_empty() {
                return Err(error(rest, "the file ends before its closing `}`"));
            } else {
                let statement = graph.statement(rest, offset(rest), default);
                let (after, default) = statement.map_err(|_| {
                    error(
                        rest,
                        "this is not a node, or an edge such as \"H1\" -> \"S1\" [comment = \"*\"]",
                    )
                })?;
                rest = after;
                defaults.pop();
                defaults.push(default);
            }
        }
        if identifier(text).is_ok_and(|(_, word)| word.eq_ignore_ascii_case("strict")) {
            graph.merge_repeated_edges();
        }
        Ok(graph)
    }

    /// In a strict graph, a statement that repeats an edge only changes its attributes.
    fn merge_repeated_edges(&mut self) {
        let mut seen = FxHashSet::default();
        // Of each edge's statements, the last with a comment comes first.
        self.edges.sort_by_key(|edge| Reverse(edge.comment.map(|_| edge.offset)));
        self.edges.retain(|&Edge { from, to, .. }| {
            seen.insert(if self.is_directed || from < to { (from, to) } else { (to, from) })
        });
    }

    /// Reads one statement, and gives the default comment after it.
    fn statement(
        &mut self,
        text: &'a str,
        offset: usize,
        default: Option<&'a str>,
    ) -> IResult<&'a str, Option<&'a str>, ()> {
        if let Ok((rest, ())) =
            alt((symbol(";"), symbol(","), value((), (identifier, symbol("="), identifier))))
                .parse(text)
        {
            return Ok((rest, default));
        }
        let node = |text| {
            (identifier, many0_count((symbol(":"), identifier))).map(|(name, _)| name).parse(text)
        };
        let (mut rest, first) = node(text)?;
        match first.to_lowercase().as_str() {
            "subgraph" => return opt(identifier).map(|_| default).parse(rest),
            "edge" => return attributes.map(|comment| comment.or(default)).parse(rest),
            "node" | "graph" => return attributes.map(|_| default).parse(rest),
            _ => {}
        }
        let mut chain = vec![self.number(first)];
        while let Ok((after, ())) = symbol(if self.is_directed { "->" } else { "--" })(rest) {
            let name;
            (rest, name) = node(after)?;
            chain.push(self.number(name));
        }
        let (rest, comment) = attributes(rest)?;
        let edge = |ends: &[usize]| Edge {
            from: ends[0],
            to: ends[1],
            comment: comment.or(default),
            offset,
        };
        self.edges.extend(chain.windows(2).map(edge));
        Ok((rest, default))
    }

    fn number(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.nodes.push(name);
            self.nodes.len() - 1
        })
    }
}
