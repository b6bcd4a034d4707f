//! The geometry of a line over steps. Positions are percentages of the chart, from its top left.

use askama::Template;

use super::chart::{Scale, percent};
use crate::report::{Curve, FieldValue, Line, Regression, value_text};
use crate::server::figure::Figure;
use crate::server::link::Link;

/// With more points than this, a point is drawn only under the pointer.
const MAX_DOTS: usize = 40;

#[derive(Template)]
#[template(path = "curve/plot.html")]
pub struct Plot {
    label: String,
    xs: Vec<Tick>,
    ys: Vec<Tick>,
    /// As the `points` of a polyline and a polygon, in a box of 100 by 100.
    line: String,
    band: String,
    dots: Vec<Dot>,
    falls: Vec<Fall>,
}

struct Tick {
    at: String,
    label: String,
}

struct Dot {
    x: String,
    y: String,
    link: Link,
    title: String,
    is_unfinished: bool,
}

struct Fall {
    start: String,
    end: String,
    width: String,
    link: Link,
    title: String,
}

/// An axis that spans the lines and their intervals, and ends on round numbers.
pub fn scale_of<'l>(lines: impl IntoIterator<Item = &'l Line>) -> Scale {
    let points: Vec<_> = lines.into_iter().flat_map(|line| &line.points).collect();
    // The interval of two or three tasks can reach far past any reward.
    let limits = Scale::of(&points);
    let values = points.iter().flat_map(|it| it.ci95.into_iter().flatten().chain(it.mean));
    let values = values.map(|value| value.clamp(limits.low, limits.high));
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
    if low >= high {
        return limits;
    }
    let gap = round_gap(high - low);
    Scale { low: (low / gap).floor() * gap, high: (high / gap).ceil() * gap }
}

impl Plot {
    pub fn new(curve: &Curve, line: &Line, group: Option<FieldValue<'_>>, scale: Scale) -> Self {
        let steps = &curve.series.steps;
        let [first, last] = [0, steps.len() - 1].map(|at| f64::from(steps[at].step));
        let across = |step: f64| (step - first) / (last - first);
        let down = |value: f64| ((scale.high - value) / (scale.high - scale.low)).clamp(0.0, 1.0);
        let x = |at: usize| across(f64::from(steps[at].step));
        let corner = |at, value| format!("{:.2},{:.1} ", 100.0 * x(at), 100.0 * down(value));
        let points = || line.points.iter().enumerate();
        let bounds = |side: usize| points().filter_map(move |(at, it)| Some((at, it.ci95?[side])));
        let means = || points().filter_map(|(at, point)| Some((at, point.mean?)));

        let dot = |(at, mean): (usize, f64)| {
            let (step, point, is_unfinished) = (&steps[at], line.points[at], curve.unfinished[at]);
            let interval =
                point.ci95.map(|[low, high]| format!(" ({} to {})", low.decimal(), high.decimal()));
            let title = format!(
                "Step {}: {}{}, {}{}",
                step.step,
                mean.decimal(),
                interval.unwrap_or_default(),
                point.tasks.counted("task"),
                if is_unfinished { " so far" } else { "" },
            );
            let link = narrowed(Link::run(&step.run), group);
            Dot { x: percent(x(at)), y: percent(down(mean)), link, title, is_unfinished }
        };
        let fall = |fall: &Regression| {
            let [start, end] = fall.places.map(x);
            let [start, end, width] = [start, end, end - start].map(percent);
            Fall {
                start,
                end,
                width,
                link: comparison(curve, fall, group),
                title: fall.to_string(),
            }
        };
        let step_tick = |step: f64| Tick { at: percent(across(step)), label: step.whole() };
        let value_tick = |value: f64| Tick { at: percent(down(value)), label: value.short() };
        Self {
            label: format!("Mean reward from step {} to {}", first.whole(), last.whole()),
            xs: ticks(first, last, round_gap(last - first).max(1.0)).map(step_tick).collect(),
            ys: ticks(scale.low, scale.high, round_gap(scale.high - scale.low))
                .map(value_tick)
                .collect(),
            line: means().map(|(at, mean)| corner(at, mean)).collect(),
            band: bounds(1).chain(bounds(0).rev()).map(|(at, bound)| corner(at, bound)).collect(),
            dots: means().map(dot).collect(),
            falls: line.regressions.iter().map(fall).collect(),
        }
    }

    fn is_dense(&self) -> bool {
        self.dots.len() > MAX_DOTS
    }
}

/// Steps with other tasks cannot be compared task by task, so the link is then to the lower one.
pub fn comparison(curve: &Curve, fall: &Regression, group: Option<FieldValue<'_>>) -> Link {
    if !fall.comparable {
        return narrowed(Link::run(&fall.b), group);
    }
    let by = group.map(|(field, _)| field).or(curve.by.first().map(|field| &*field.column));
    let link = Link::to("/compare").with("a", &fall.a).with("b", &fall.b);
    narrowed(link.with("by", by.unwrap_or_default()), group)
}

fn narrowed(link: Link, group: Option<FieldValue<'_>>) -> Link {
    let Some((field, value)) = group else { return link };
    link.with("field", field).with("value", value_text(value))
}

/// 1, 2 or 5 times a power of ten, which cuts `span` into at most five parts.
fn round_gap(span: f64) -> f64 {
    let power = 10_f64.powf((span / 5.0).log10().floor());
    let fitting = [1.0, 2.0, 5.0].into_iter().find(|times| span <= 5.000_001 * times * power);
    fitting.unwrap_or(10.0) * power
}

fn ticks(low: f64, high: f64, gap: f64) -> impl Iterator<Item = f64> {
    let (first, last) = ((low / gap - 1e-6).ceil() as i64, (high / gap + 1e-6).floor() as i64);
    (first..=last).take(8).map(move |count| count as f64 * gap)
}
