//! The statistics of many chosen rows, kept up to date so that no result has to read them all.

use std::collections::BTreeSet;

use super::Plan;
use super::ranked::Ranked;
use super::rows::{Queue, Role};
use crate::operand::NULL_BITS;
use crate::stat::{Extreme, Moment, Percentile, Scalar, Statistic, SumType, Totals};

#[derive(Clone)]
pub struct Summary {
    /// Of the rows that have a value, and of those that have both values.
    single: Totals,
    paired: Totals,
    /// The rows that have a value, if some statistic needs them in order.
    by_value: Option<Ranked>,
    by_row: BTreeSet<usize>,
}

/// After infinity; integers have no NaN for it to be confused with.
const NAN_ORDER: i128 = i128::MAX;

impl Summary {
    pub fn new(statistics: &[Statistic]) -> Self {
        let moments = |paired| {
            statistics.iter().filter_map(move |statistic| match statistic {
                Statistic::Moment(moment) if moment.is_paired() == paired => Some(*moment),
                _ => None::<Moment>,
            })
        };
        let orders = statistics
            .iter()
            .any(|statistic| matches!(statistic, Statistic::Extreme(_) | Statistic::Percentile(_)));
        Self {
            single: Totals::new(moments(false)),
            paired: Totals::new(moments(true)),
            by_value: orders.then(Ranked::default),
            by_row: BTreeSet::new(),
        }
    }

    pub fn update(&mut self, plan: &Plan, rows: &Queue, number: usize, sign: i64) {
        let row = rows.row(number, plan.layout.stride);
        let scalar = |role| plan.layout.field(role)?.scalar(row);
        let Some(x) = scalar(Role::Value) else { return };
        self.single.update(x, None, sign);
        if let Some(y) = scalar(Role::Other) {
            self.paired.update(x, Some(y), sign);
        }
        if let Some(by_value) = &mut self.by_value {
            by_value.update((plan.values().order(row).unwrap_or(NAN_ORDER), number as u64), sign);
            if sign > 0 {
                self.by_row.insert(number)
            } else {
                self.by_row.remove(&number)
            };
        }
    }

    /// Writes one statistic's words, and says whether it has a value. Returns nothing on overflow.
    pub fn write(
        &mut self,
        plan: &Plan,
        rows: &Queue,
        statistic: Statistic,
        words: &mut [u64],
    ) -> Option<bool> {
        let row = |number| rows.row(number, plan.layout.stride);
        let value = |(_, number): (i128, u64)| {
            plan.values().scalar(row(number as usize)).unwrap_or(Scalar::Float(0.0))
        };
        let greatest = self.by_value.as_ref().and_then(|by_value| by_value.iter().next_back());
        let nan = greatest.filter(|&entry| value(entry).float().is_nan());
        match statistic {
            Statistic::Product | Statistic::Age => return None,
            Statistic::Count | Statistic::Length => words[0] = self.single.count(),
            _ if self.single.count() == 0 => return Some(false),
            Statistic::Moment(moment) => {
                words[0] = if moment.is_paired() { &mut self.paired } else { &mut self.single }
                    .moment(moment)
                    .to_bits();
            }
            Statistic::IntegerSum(sum_type)
                if !sum_type.range().contains(&self.single.integer_sum) =>
            {
                return None;
            }
            Statistic::IntegerSum(_) => SumType::write(self.single.integer_sum, words),
            Statistic::Percentile(_) if nan.is_some() => words[0] = f64::NAN.to_bits(),
            Statistic::Percentile(percentile) => {
                words[0] = blend(percentile, self.by_value.as_mut()?, value)?.to_bits()
            }
            Statistic::Extreme(extreme) => {
                let number = match extreme {
                    Extreme::Min => nan.or(self.by_value.as_ref()?.iter().next())?.1 as usize,
                    Extreme::Max => greatest?.1 as usize,
                    Extreme::First => *self.by_row.first()?,
                    Extreme::Last => *self.by_row.last()?,
                };
                words.copy_from_slice(plan.values().words(row(number)));
            }
        }
        let scale = |role| plan.layout.field(role).map_or(0, |field| field.format.scale);
        statistic.place_decimal_point([scale(Role::Value), scale(Role::Other)], words);
        Some(!matches!(statistic, Statistic::Moment(_)) || words[0] != NULL_BITS)
    }
}

fn blend(
    percentile: Percentile,
    by_value: &mut Ranked,
    value: impl Fn((i128, u64)) -> Scalar,
) -> Option<f64> {
    let blend = percentile.locate(by_value.size());
    by_value.seek(blend.place + 1);
    let low = value(by_value.previous()?);
    if blend.weights[1] == 0.0 {
        return Some(low.float());
    }
    let ends = [low, value(by_value.next()?)];
    Some(blend.mix(ends.map(Scalar::float), ends.map(Scalar::parts)))
}
