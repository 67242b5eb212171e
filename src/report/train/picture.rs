//! The pipeline of a step, and the layouts of a search, above where their time goes.

use super::PARTS;
use crate::report::plot::{Axis, Canvas, Chart, Color, Series, Unit};
use crate::study::train::{Stretch, StretchKind};
use crate::study::{TrainAnswer, TrainSearchAnswer, TrainingStep};

/// Those of [`PARTS`].
const COLORS: [Color; 8] = [
    Color::GREY,
    Color::FAINT,
    Color::ORANGE,
    Color::PINK,
    Color::SKY,
    Color::INK,
    Color::RED,
    Color::PURPLE,
];
const DATA_PARALLEL: usize = 6;
const STRAGGLERS: usize = 7;
/// The pixels that one digit needs.
const DIGIT_WIDTH: f64 = 7.5;

impl TrainAnswer {
    pub(crate) fn draw(&self) -> Canvas {
        let bar = breakdowns("Where the time goes", std::slice::from_ref(&self.step), Vec::new());
        Canvas::stacked([self.pipeline().draw(), bar.with_height(18.0).draw()])
    }

    /// A stage's later chunks are paler. Passes that are wide enough show their micro-batch.
    fn pipeline(&self) -> Chart {
        let (plan, step) = (&self.step.plan, self.step.time.as_ns());
        let height = (28.0 * f64::from(plan.pp)).clamp(50.0, 460.0);
        let (pixel, has_room) = (step / Chart::WIDTH, height / f64::from(plan.pp) > 13.0);
        let number_width = DIGIT_WIDTH * pixel * f64::from(plan.micro_batches().ilog10() + 1);
        // A forward pass takes about a third of a micro-batch's time in a chunk.
        let in_chunk = self.step.breakdown.compute.as_ns()
            / f64::from(plan.micro_batches())
            / f64::from(plan.vpp);
        let numbered = [2.0, 1.0].map(|thirds| has_room && in_chunk * thirds / 3.0 > number_width);
        let legend = [
            ("forward", Color::BLUE),
            ("backward", Color::GREEN),
            (PARTS[DATA_PARALLEL], COLORS[DATA_PARALLEL]),
            ("optimizer", Color::INK),
            (PARTS[STRAGGLERS], COLORS[STRAGGLERS]),
        ];
        let has_stragglers =
            self.stages.iter().flatten().any(|stretch| stretch.kind == StretchKind::Stragglers);
        let shown = legend[..legend.len() - usize::from(!has_stragglers)].iter();
        let mut series: Vec<Series> =
            shown.map(|&(name, color)| Series::boxes(name, []).colored(color)).collect();
        for (row, stretches) in (0..).map(f64::from).zip(&self.stages) {
            // Of stretches that begin within one quarter of a pixel, only the first is drawn.
            let mut drawn_until = 0.0;
            for &Stretch { kind, start, end } in stretches {
                let (start, end) = (start.as_ns(), end.as_ns());
                if end <= drawn_until {
                    continue;
                }
                drawn_until = end.max(start + pixel / 4.0).min(step);
                let color = match kind {
                    StretchKind::Pass(pass) => {
                        let number = (pass.micro_batch + 1).to_string();
                        let paleness = 0.6 * f64::from(pass.chunk / plan.pp) / f64::from(plan.vpp);
                        let color =
                            legend[usize::from(!pass.is_forward)].1.towards(Color::WHITE, paleness);
                        let gap = if end - start > 4.0 * pixel { 0.4 * pixel } else { 0.0 };
                        let corners = [(start + gap, row - 0.42), (drawn_until - gap, row + 0.42)];
                        series.push(Series::boxes("", [corners]).colored(color));
                        if numbered[usize::from(pass.is_forward)] && end - start > number_width {
                            let text = Series::text(number, (start.midpoint(end), row));
                            series.push(text.colored(Color::WHITE).scaled(0.8).within(end - start));
                        }
                        continue;
                    }
                    StretchKind::Data => legend[2].1,
                    StretchKind::Optimizer => legend[3].1,
                    StretchKind::Stragglers => legend[4].1,
                };
                series.push(
                    Series::boxes("", [[(start, row - 0.42), (drawn_until, row + 0.42)]])
                        .colored(color),
                );
            }
        }
        let title =
            format!("{}, {}: {} a step", self.input, plan.degrees(), Unit::Time.format(step));
        let time = Axis::linear("time", Unit::Time).exactly(0.0, step).without_grid();
        let stages = match has_room {
            true => Axis::named("stage", (0..plan.pp).map(|stage| stage.to_string()).collect()),
            false => Axis::linear("stage", Unit::Count).exactly(-0.5, f64::from(plan.pp) - 0.5),
        };
        Chart::new(title, time, stages.reversed().without_grid()).with_height(height).with(series)
    }
}

impl TrainSearchAnswer {
    pub(crate) fn draw(&self) -> Canvas {
        let name = |step: &TrainingStep| {
            let keys = super::SEARCHED.into_iter().zip(step.searched_values());
            let notable =
                keys.filter(|(key, value)| *key != "dp" && !["1", "none"].contains(&&**value));
            let words: Vec<_> = notable.map(|(key, value)| format!("{key} {value}")).collect();
            if words.is_empty() {
                "dp alone".to_owned()
            } else {
                words.join(", ").replace("micro_batch", "mb").replace("recompute ", "")
            }
        };
        let title = format!("The fastest layouts of {}", self.input);
        let chart = breakdowns(&title, &self.layouts, self.layouts.iter().map(name).collect());
        chart.with_height(18.0 * self.layouts.len().clamp(2, 100) as f64).draw()
    }
}

/// A bar for each step, cut into its parts.
fn breakdowns(title: &str, steps: &[TrainingStep], names: Vec<String>) -> Chart {
    let mut bars = PARTS.map(|_| Vec::new());
    for (row, step) in (0..).map(f64::from).zip(steps) {
        let mut left = 0.0;
        for (part, time) in step.parts() {
            bars[part].push([(left, row - 0.4), (left + time.as_ns(), row + 0.4)]);
            left += time.as_ns();
        }
    }
    let used = bars.into_iter().enumerate().filter(|(_, bars)| !bars.is_empty());
    let series = used.map(|(part, bars)| Series::boxes(PARTS[part], bars).colored(COLORS[part]));
    let longest = steps.iter().map(|step| step.time.as_ns()).fold(1.0, f64::max);
    let time = Axis::linear("time, as a mean over the GPUs", Unit::Time)
        .exactly(0.0, longest * (1.0 + 1e-9));
    Chart::new(title, time, Axis::named("", names).reversed()).with(series)
}
