//! A run as a picture: what each rank does when, the messages, and the critical path.

mod activity;
mod rows;

pub(super) use activity::Activity;
use activity::Cells;
use rows::Rows;

use super::plot::{Axis, Canvas, Chart, Color, Point, Series, Unit};
use crate::Time;
use crate::base::units::counted;
use crate::study::explain::{Cause, Causes, CriticalPath, Place, Recording};
use crate::study::{LinkTraffic, Traffic};

/// More lines than this would hide what lies under them.
const MOST_MESSAGES: usize = 600;
const MOST_LINKS: usize = 8;
const PATH_COLOR: Color = Color::RED;
const MESSAGE_COLOR: Color = Color::INK;
/// Ends one piece of a line.
const BREAK: Point = (f64::NAN, f64::NAN);

/// For a reader who has not seen the manual.
pub(crate) const KEY: &str = "The timeline shows what each rank, or process of the job, does when. \
    White is waiting. The critical path, in red, is the chain of work and messages that ends last.";

/// The timeline, the critical path by cause, and on a fabric the busiest links.
pub(crate) fn draw(title: &str, run: &Recording<'_>, path: &CriticalPath) -> Canvas {
    let machine = run.fabric().map(|fabric| format!(" on {}", fabric.origin())).unwrap_or_default();
    let ranks = counted(run.schedule.ranks().into(), "rank");
    let makespan = Unit::Time.format(run.outcome.makespan().as_ns());
    let timeline = timeline(format!("{title}{machine}: {ranks}, {makespan}"), run, path);
    let links = run.fabric().map(|fabric| Traffic::new(fabric, &run.outcome));
    let links = links.and_then(|traffic| busiest_links(&traffic.busiest(usize::MAX)));
    Canvas::stacked([timeline, causes(path.causes())].into_iter().chain(links).map(Chart::draw))
}

fn timeline(title: String, run: &Recording<'_>, path: &CriticalPath) -> Chart {
    let (rows, makespan) = (Rows::new(run), run.outcome.makespan().as_ns());
    let time = Axis::linear("time", Unit::Time).exactly(0.0, makespan);
    let ranks =
        Axis::linear("rank", Unit::Count).exactly(-0.5, f64::from(run.schedule.ranks()) - 0.5);
    let cells = Cells::new(run, &rows);
    let swatches = cells.activities().map(|it| Series::boxes(it.name(), []).colored(it.color()));
    let boxes = cells.runs().into_iter().map(|(row, [from, to], color)| {
        let (top, bottom) = rows.extent(row);
        Series::boxes("", [[(from * makespan, top), (to * makespan, bottom)]]).colored(color)
    });
    Chart::new(title, time.without_grid(), ranks.reversed().without_grid())
        .with_height(rows.height())
        .with(swatches.chain(boxes))
        .with(messages(run, &rows))
        .with(trail(run, &rows, path))
}

/// A line for the latency of each message, unless there are too many.
fn messages(run: &Recording<'_>, rows: &Rows<'_>) -> Option<Series> {
    let flights = run.flights();
    let lines = flights.iter().flat_map(|flight| {
        let from = (flight.left.as_ns(), rows.centre(flight.from, flight.send));
        [from, (flight.arrived.as_ns(), rows.centre(flight.to, run.partner(flight.send))), BREAK]
    });
    let opacity = (5.0 / (flights.len() as f64).sqrt()).clamp(0.2, 0.7);
    ((1..=MOST_MESSAGES).contains(&flights.len()) && rows.are_distinct()).then(|| {
        Series::line("message", lines).colored(MESSAGE_COLOR.with_opacity(opacity)).scaled(0.45)
    })
}

/// The critical path. One of many hops is thinned to about a point for each pixel, and drawn as
/// dots if it still jumps so much that a line would cover the picture.
fn trail(run: &Recording<'_>, rows: &Rows<'_>, path: &CriticalPath) -> Vec<Series> {
    const MOST_CORNERS: usize = 2000;
    /// The most pixels that a line may travel up and down.
    const MOST_TRAVEL: f64 = 12_000.0;
    let corners = path.segments.iter().flat_map(|segment| {
        let here = rows.centre(segment.rank, segment.op);
        let there = match segment.place {
            Place::Rank | Place::Links => here,
            Place::Wire => rows.centre(run.flight(segment.op).to, run.partner(segment.op)),
        };
        [(segment.start.as_ns(), here), (segment.end().as_ns(), there)]
    });
    let mut points: Vec<Point> = corners.collect();
    points.dedup();
    if points.len() > MOST_CORNERS {
        points
            .dedup_by_key(|point| (point.0 / run.outcome.makespan().as_ns() * Chart::WIDTH) as u32);
    }
    let travel: f64 = points.array_windows().map(|[from, to]| (to.1 - from.1).abs()).sum();
    let dots = |name: &str| Series::points(name, points.clone()).like(0).colored(PATH_COLOR);
    if travel / f64::from(run.schedule.ranks()) * rows.height() > MOST_TRAVEL {
        return vec![dots("critical path").scaled(0.5)];
    }
    // In pieces with round joints, since a sharp corner of a wide line grows a long spike.
    let pieces = || points.array_windows().flat_map(|&[from, to]| [from, to, BREAK]);
    vec![
        Series::line("", pieces()).colored(Color::WHITE).scaled(2.0),
        Series::line("critical path", pieces()).colored(PATH_COLOR).scaled(1.15),
        dots("").scaled(0.3),
    ]
}

/// One bar as long as the time axis above it, cut by cause.
pub(super) fn causes(causes: Causes) -> Chart {
    let mut left = 0.0;
    let parts = causes.iter().filter(|part| part.1 > Time::ZERO).map(|(cause, time)| {
        let color = match cause {
            Cause::Latency => Color::GREY,
            Cause::Transfer => Activity::Transfer.color(),
            Cause::Overhead => Activity::Overhead.color(),
            Cause::Compute => Activity::Compute.color(),
            Cause::Queueing => Color::INK,
            Cause::Noise => Activity::Noise.color(),
        };
        let share = time.as_ns() / causes.total().as_ns();
        let corners = [(left, -0.5), ((left + share).min(1.0), 0.5)];
        left += share;
        Series::boxes(format!("{cause} {:.0} %", 100.0 * share), [corners]).colored(color)
    });
    let share = Axis::linear("share of the makespan", Unit::Percent).exactly(0.0, 1.0);
    let chart = Chart::new("Critical path by cause", share, Axis::named("", Vec::new()));
    chart.with_height(16.0).with(parts)
}

/// Some of each class, since the links of one class are often all alike.
pub(super) fn busiest_links(used: &[&LinkTraffic]) -> Option<Chart> {
    let mut classes: Vec<&str> = Vec::new();
    for link in used {
        classes.extend((!classes.contains(&&*link.class)).then_some(&*link.class));
    }
    let (mut names, mut series) = (Vec::new(), Vec::new());
    for (index, &class) in classes.iter().take(MOST_LINKS).enumerate() {
        let (links, mut bars) = (used.iter().filter(|link| link.class == class), Vec::new());
        for link in links.take((MOST_LINKS / classes.len()).max(1)) {
            let (row, value) = (names.len() as f64, link.utilisation);
            names.push(link.name.replace("->", " → "));
            bars.push([(0.0, row - 0.38), (value, row + 0.38)]);
            series
                .push(Series::label(Unit::Percent.format(value), (value + 0.012, row)).scaled(0.9));
        }
        series.push(Series::boxes(class, bars).like(index));
    }
    let axis = Axis::linear("utilisation over the whole run", Unit::Percent).exactly(0.0, 1.1);
    let height = 18.0 * names.len() as f64;
    let chart = Chart::new("Busiest links of each class", axis, Axis::named("", names).reversed());
    (!series.is_empty()).then(|| chart.with_height(height).with(series))
}
