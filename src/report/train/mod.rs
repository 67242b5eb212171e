//! A training step, and a list of layouts.

mod picture;

use super::document::machine_name;
use super::links::percent;
use super::plot::{Canvas, Unit};
use super::{Document, Report, Table, counted};
use crate::Time;
use crate::base::units::significant;
use crate::study::{TrainAnswer, TrainSearchAnswer, TrainingPlan, TrainingStep};

/// What a person calls each part of [`StepBreakdown::parts`](crate::study::StepBreakdown::parts).
const PARTS: [&str; 8] = [
    "compute",
    "pipeline bubble",
    "tensor-parallel traffic",
    "context-parallel traffic",
    "expert-parallel traffic",
    "pipeline sends",
    "data-parallel traffic",
    "waiting for slower GPUs",
];
/// The keys in which the layouts of a search may differ.
const SEARCHED: [&str; 9] =
    ["tp", "cp", "pp", "vpp", "ep", "dp", "micro_batch", "zero", "recompute"];

const TERMS: &str = "`tp`, `cp`, `pp`, `ep` and `dp` are the degrees of tensor, context, pipeline, \
    expert and data parallelism, and `vpp` is the number of chunks in a pipeline stage. MFU is the \
    share of the GPUs' rated arithmetic that the model uses. \
    The bubble is the time that pipeline stages wait for each other. Traffic counts only where \
    compute does not hide it.";
const LEFT_OUT: &str = "The work is ordered as in Megatron-LM. Loading data, checkpoints, offloading \
    and a host that issues kernels too slowly are left out.";

impl TrainingStep {
    /// The parts that take any time, each with its number among all parts.
    fn parts(&self) -> impl Iterator<Item = (usize, Time)> {
        self.breakdown.parts().into_iter().map(|it| it.1).enumerate().filter(|it| it.1 > Time::ZERO)
    }

    fn share(&self, time: Time) -> String {
        percent(time.as_ns() / self.time.as_ns())
    }

    /// As in `10.8 s (likely 9.4 s to 12.4 s), which is 775,610 tokens a second`.
    fn in_words(&self) -> String {
        let [time, low, high] =
            [self.time, self.low, self.high].map(|it| Unit::Time.format(it.as_ns()));
        let tokens = counted(self.tokens_per_s.round() as u64, "token");
        format!("{time} (likely {low} to {high}), which is {tokens} a second")
    }

    fn searched_values(&self) -> impl Iterator<Item = String> {
        let keys = self.plan.keys();
        SEARCHED
            .into_iter()
            .filter_map(move |key| Some(keys.iter().find(|it| it.0 == key)?.1.clone()))
    }
}

impl TrainingPlan {
    /// As in `tp 8 x pp 4 x dp 32`.
    fn degrees(&self) -> String {
        let degrees = [("tp", self.tp), ("cp", self.cp), ("pp", self.pp), ("dp", self.dp)];
        let shown = degrees.into_iter().filter(|&(name, degree)| degree > 1 || name == "dp");
        let product: Vec<_> = shown.map(|(name, degree)| format!("{name} {degree}")).collect();
        // Expert parallelism regroups ranks of the others, so it is no factor.
        let experts = if self.ep > 1 { format!(", ep {}", self.ep) } else { String::new() };
        product.join(" x ") + &experts
    }

    /// As in `70.6 billion parameters, 1,024 sequences of 8,192 tokens a step`.
    fn job(&self) -> String {
        let (sequences, tokens) =
            (counted(self.global_batch.into(), "sequence"), counted(self.seq.into(), "token"));
        format!(
            "{} billion parameters, {sequences} of {tokens} a step",
            significant(self.parameters() / 1e9, 3)
        )
    }

    /// Whether a key makes any difference to this plan.
    fn uses(&self, key: &str) -> bool {
        match key {
            "ep" | "top_k" | "shared_ffn" | "expert_imbalance" => self.experts > 0,
            "sequence_parallel" | "tp_overlap" => self.tp > 1,
            "cp_mode" => self.cp > 1,
            "vpp" => self.pp > 1,
            _ => true,
        }
    }
}

fn csv(steps: &[TrainingStep]) -> Table {
    let figures = "step_ns,low_ns,high_ns,tokens_per_s,mfu,memory_bytes,fits".split(',');
    let parts =
        crate::study::StepBreakdown::default().parts().map(|(name, _)| format!("{name}_ns"));
    let row = |step: &TrainingStep| {
        let times = [step.time, step.low, step.high].map(|time| time.exact_ns().to_string());
        let others: [&dyn ToString; 4] =
            [&step.tokens_per_s, &step.mfu, &step.memory.0, &step.fits];
        let parts = step.breakdown.parts().map(|(_, time)| time.exact_ns().to_string());
        step.searched_values()
            .chain(times)
            .chain(others.map(ToString::to_string))
            .chain(parts)
            .collect::<Vec<_>>()
    };
    let header = SEARCHED.into_iter().chain(figures).map(str::to_owned).chain(parts);
    Table::new(header).with_rows(steps.iter().map(row))
}

impl Report for TrainAnswer {
    fn describe(&self, out: &mut Document) {
        let (step, plan) = (&self.step, &self.step.plan);
        let gpus = counted(plan.gpus.into(), "GPU");
        let misfit = if step.fits { "" } else { "This layout does not fit in the GPUs' memory. " };
        out.summary(
            format!("Training {} on {}, {gpus}", self.input, machine_name(&self.machine)),
            format!("{misfit}A step is predicted to take {}.", step.in_words()),
        );
        out.context("model", format!("{}: {}", self.input, plan.job()));
        out.context("machine", &self.machine);
        let count = plan.micro_batches();
        let plural = if count == 1 { "" } else { "es" };
        let batches = format!("{count} micro-batch{plural} of {}", plan.micro_batch);
        out.context("layout", format!("{}, {batches}", plan.degrees())).blank();

        out.fact("step", format!("{}  (likely {} to {})", step.time, step.low, step.high));
        let [all, each] = [1, plan.gpus]
            .map(|it| counted((step.tokens_per_s / f64::from(it)).round() as u64, "token"));
        out.fact("rate", format!("{all} a second, {each} on each GPU"));
        out.fact("MFU", format!("{} of the {} rating", percent(step.mfu), plan.dtype));
        let capacity = step.capacity.map(|it| format!(" of {it}")).unwrap_or_default();
        let verdict = if step.fits { "" } else { ", which does not fit" };
        out.fact("memory", format!("{}{capacity} on the fullest GPU{verdict}", step.memory));
        let used = step.memory_use;
        let uses = format!(
            "weights {}, gradients {}, optimizer {}, activations {}",
            used.weights, used.gradients, used.optimizer, used.activations
        );
        out.fact("", uses).section("The parts of a step").gloss(TERMS);

        let rows = step
            .parts()
            .map(|(part, time)| [PARTS[part].to_owned(), time.to_string(), step.share(time)]);
        out.table(Table::new(["where the time goes", "time", "share"]).with_rows(rows)).blank();
        let defaults = plan
            .keys()
            .into_iter()
            .filter(|(key, _)| self.defaults.contains(key) && plan.uses(key));
        let defaults = Vec::from_iter(defaults.map(|(key, value)| format!("{key} {value}")));
        out.assume(LEFT_OUT).settings("by default:", "Not given, and taken by default", &defaults);
    }

    fn picture(&self) -> Option<Canvas> {
        Some(self.draw())
    }

    fn csv(&self) -> Table {
        csv(std::slice::from_ref(&self.step))
    }
}

impl Report for TrainSearchAnswer {
    fn describe(&self, out: &mut Document) {
        let (fitting, tried) =
            (self.layouts_that_fit, counted(self.layouts_tried as u64, "layout"));
        let title =
            format!("Layouts for training {} on {}", self.input, machine_name(&self.machine));
        let Some(best) = self.layouts.first() else {
            out.summary(title, format!("None of {tried} fits in the GPUs' memory."));
            out.context("job", format!("{} on {}", self.input, self.machine));
            out.terminal_line(format!("none of {tried} fits"));
            return;
        };
        let (gpus, degrees) = (counted(best.plan.gpus.into(), "GPU"), best.plan.degrees());
        let TrainingPlan { vpp, micro_batch, zero, recompute, .. } = best.plan;
        let rest =
            format!("vpp {vpp}, micro_batch {micro_batch}, zero {zero} and recompute {recompute}");
        let step = best.in_words();
        out.summary(
            title,
            format!(
                "On {gpus} the fastest layout is {degrees}, with {rest}. Its step is predicted to \
                 take {step}."
            ),
        );
        out.context("model", format!("{}: {}", self.input, best.plan.job()));
        out.context("machine", &self.machine).heading("The layouts").gloss(TERMS);
        out.line(format!("{fitting} of {tried} fit; the fastest:")).blank();
        let figures = ["step", "slower", "MFU", "memory", "bubble", "traffic"];
        let row = |step: &TrainingStep| {
            let traffic = step.time - step.breakdown.compute - step.breakdown.bubble;
            let figures = [
                step.time.to_string(),
                format!("+{}", percent(step.time.as_ns() / best.time.as_ns() - 1.0)),
                percent(step.mfu),
                step.memory.to_string(),
                step.share(step.breakdown.bubble),
                step.share(traffic),
            ];
            step.searched_values().chain(figures).collect::<Vec<_>>()
        };
        let table = Table::new(SEARCHED.into_iter().chain(figures));
        out.table(table.with_rows(self.layouts.iter().map(row))).blank();
        out.terminal_line(format!("the fastest likely takes {} to {}", best.low, best.high));
        let settings = "sequence_parallel dtype attention cp_mode tp_overlap dp_overlap grad_bytes expert_imbalance";
        let is_shown = |key: &str| settings.split(' ').any(|it| it == key) && best.plan.uses(key);
        let shared = best.plan.keys().into_iter().filter(|(key, _)| is_shown(key));
        let shared = Vec::from_iter(shared.map(|(key, value)| format!("{key} {value}")));
        out.assume(LEFT_OUT).settings("with:", "The fastest layout has", &shared);
    }

    fn picture(&self) -> Option<Canvas> {
        (!self.layouts.is_empty()).then(|| self.draw())
    }

    fn csv(&self) -> Table {
        csv(&self.layouts)
    }
}
