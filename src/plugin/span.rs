//! The length of a time window, and what it means for each type of time column.

use fearless_simd::dispatch;
use polars::prelude::*;
use polars_arrow::legacy::time_zone::Tz;
use polars_time::Duration;

use crate::column::{Column, Values};
use crate::error::Fault;
use crate::window::{Groups, time};

const NANOSECONDS_PER_MILLISECOND: i64 = 1_000_000;
const NANOSECONDS_PER_DAY: i64 = 86_400_000 * NANOSECONDS_PER_MILLISECOND;

/// The calendar ends 262,000 years from now, so times and spans are each held to 100,000.
const MOST_CALENDAR_DAYS: u128 = 36_500_000;

#[derive(Clone, Debug, Default)]
pub struct Span {
    text: String,
    months: u128,
    weeks: u128,
    days: u128,
    nanoseconds: u128,
    /// Steps of an integer column.
    steps: u128,
}

/// Finds the latest time that is outside a window, in the units of one column.
#[derive(Clone, Copy)]
pub enum Horizon {
    Fixed(u128),
    Calendar { back: Duration, zone: Option<Tz>, nanoseconds: u128, unit: i64 },
}

impl Span {
    pub fn parse(text: &str) -> PolarsResult<Self> {
        let bad = |cause: &dyn std::fmt::Display| polars_err!(InvalidOperation: "`window` must be a positive duration such as \"5m\", \"1d12h\" or \"100i\", but is {text:?}: {cause}");
        let mut span = Self { text: text.to_owned(), ..Self::default() };
        // Polars lets large numbers wrap around, so it is only asked about the units.
        let mut rest = text;
        while !rest.is_empty() {
            let (digits, tail) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
            let (unit, tail) =
                tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            let count: u128 =
                digits.parse().map_err(|_| bad(&"each unit needs a whole number before it"))?;
            let unit = Duration::try_parse(&format!("1{unit}")).map_err(|error| bad(&error))?;
            let fixed = if unit.parsed_int { &mut span.steps } else { &mut span.nanoseconds };
            for (total, size) in [
                (&mut span.months, unit.months()),
                (&mut span.weeks, unit.weeks()),
                (&mut span.days, unit.days()),
                (fixed, unit.nanoseconds()),
            ] {
                *total = total.saturating_add(count.saturating_mul(size as u128));
            }
            rest = tail;
        }
        let calendar_days = [(span.months, 31), (span.weeks, 7), (span.days, 1)]
            .map(|(count, days)| count.saturating_mul(days));
        if calendar_days.iter().fold(0_u128, |sum, &days| sum.saturating_add(days))
            > MOST_CALENDAR_DAYS
        {
            return Err(bad(&"it is over 90,000 years; use a `cum` method"));
        }
        match (span.steps > 0, calendar_days != [0; 3] || span.nanoseconds > 0) {
            (false, false) => Err(bad(&"it is empty")),
            (true, true) => Err(bad(&"it mixes \"i\" with units of time")),
            _ => Ok(span),
        }
    }

    /// Its months, days and nanoseconds.
    pub fn parts(&self) -> [u128; 3] {
        [self.months, 7 * self.weeks + self.days, self.nanoseconds]
    }

    /// The fewest and the most nanoseconds that it can last. No clock has moved by over a day.
    pub fn bounds(&self) -> [u128; 2] {
        let [months, days, nanoseconds] = self.parts();
        let days = [(28 * months + days).saturating_sub(1), 31 * months + days + 1];
        days.map(|days| {
            nanoseconds.saturating_add(days * NANOSECONDS_PER_DAY as u128).min(u128::MAX - 1)
        })
    }

    /// Refuses a unit that the time column cannot have.
    pub fn check(&self, name: &str, dtype: &DataType) -> PolarsResult<()> {
        let remedy = match dtype {
            _ if dtype.is_integer() && self.steps == 0 => "give an integer",
            _ if !dtype.is_integer() && self.steps > 0 => {
                "give a duration such as \"5m\", or a timedelta"
            }
            DataType::Time | DataType::Duration(_) if self.months > 0 => {
                "give weeks or a smaller unit"
            }
            _ => return Ok(()),
        };
        polars_bail!(InvalidOperation: "`window` is {:?}, a unit that `time` (column {name:?}) of type {dtype} does not have; {remedy}", self.text)
    }

    pub fn horizon(&self, dtype: &DataType) -> PolarsResult<Horizon> {
        let (unit, zone) = match dtype {
            DataType::Date => (NANOSECONDS_PER_DAY, None),
            DataType::Time => (1, None),
            DataType::Datetime(unit, zone) => {
                (nanoseconds_in(*unit), zone.as_ref().filter(|zone| **zone != TimeZone::UTC))
            }
            DataType::Duration(unit) => (nanoseconds_in(*unit), None),
            _ => return Ok(Horizon::Fixed(self.steps)),
        };
        let days = 7 * self.weeks + self.days;
        if self.months == 0 && (days == 0 || zone.is_none()) {
            let nanoseconds = self.nanoseconds.saturating_add(days * NANOSECONDS_PER_DAY as u128);
            return Ok(Horizon::Fixed(nanoseconds.div_ceil(unit as u128)));
        }
        let back =
            Duration::try_parse(&format!("-{}mo{}w{}d", self.months, self.weeks, self.days))?;
        let zone = zone.map(|zone| zone.to_chrono()).transpose()?;
        Ok(Horizon::Calendar { back, zone, nanoseconds: self.nanoseconds, unit })
    }
}

/// Finds horizons, and saves going through the calendar for times within one minute.
pub struct Horizons {
    horizon: Horizon,
    /// The last time that was looked up, with its horizon.
    known: Option<(i128, i128)>,
    /// How long after that time the horizon keeps pace, once that has been checked.
    keeps_pace: Option<i128>,
}

impl Horizons {
    pub fn new(horizon: Horizon) -> Self {
        Self { horizon, known: None, keeps_pace: None }
    }

    #[inline]
    pub fn of(&mut self, time: i128) -> PolarsResult<Option<i128>> {
        if let (Horizon::Calendar { unit, .. }, Some((known, horizon))) = (self.horizon, self.known)
        {
            let (elapsed, minute) =
                (time - known, i128::from(60_000 * NANOSECONDS_PER_MILLISECOND / unit));
            if self.keeps_pace.is_none() && (1..minute).contains(&elapsed) {
                // Clocks and days change on whole minutes, so two changes cannot cancel out in less.
                let is_steady = self.horizon.of(known + minute - 1).ok().flatten()
                    == Some(horizon + minute - 1);
                self.keeps_pace = Some(if is_steady { minute - 1 } else { 0 });
            }
            if (0..=self.keeps_pace.unwrap_or(0)).contains(&elapsed) {
                return Ok(Some(horizon + elapsed));
            }
        }
        let horizon = self.horizon.of(time)?;
        (self.known, self.keeps_pace) = (horizon.map(|horizon| (time, horizon)), None);
        Ok(horizon)
    }
}

pub fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Nanoseconds => 1,
        TimeUnit::Microseconds => 1_000,
        TimeUnit::Milliseconds => NANOSECONDS_PER_MILLISECOND,
    }
}

impl Horizon {
    /// The horizon of one time, or nothing if no time is that early.
    fn of(&self, time: i128) -> PolarsResult<Option<i128>> {
        let &Self::Calendar { back, zone, nanoseconds, unit } = self else {
            return Ok(self.fixed().and_then(|span| time.checked_sub_unsigned(span)));
        };
        // Milliseconds reach the whole calendar, where nanoseconds would wrap.
        let (exact, millisecond) =
            (time * i128::from(unit), i128::from(NANOSECONDS_PER_MILLISECOND));
        polars_ensure!(
            exact.unsigned_abs() <= MOST_CALENDAR_DAYS * NANOSECONDS_PER_DAY as u128,
            ComputeError: "a `time` is about 100,000 years or more from 1970, beyond the calendar; check its unit, or give `window` in hours"
        );
        let whole = exact.div_euclid(millisecond) as i64;
        let earlier = back.add_ms(whole, zone.as_ref()).map_err(|error| {
            polars_err!(ComputeError: "`window` starts at a local time that Polars cannot place ({error}); give it in hours")
        })?;
        let horizon =
            (exact - i128::from(whole - earlier) * millisecond).checked_sub_unsigned(nanoseconds);
        Ok(horizon.map(|horizon| horizon.div_euclid(unit.into())))
    }

    fn fixed(&self) -> Option<u128> {
        match self {
            Self::Fixed(span) => Some(*span),
            Self::Calendar { .. } => None,
        }
    }

    /// How many rows each row sees. The inner result holds a fault in the data.
    pub fn reaches(
        &self,
        column: &Column,
        groups: Groups,
    ) -> PolarsResult<Result<Vec<u32>, Fault>> {
        let mut reaches = vec![0; groups.total_rows()];
        let (mut error, level) = (None, super::simd()?.1);
        let mut horizons = Horizons::new(*self);
        macro_rules! each_group {
            ($times:ident, $subtract:ident) => {
                groups.iter().try_for_each(|group| match self.fixed() {
                    Some(span) => {
                        let span = span.try_into().ok();
                        dispatch!(level, _ => time::reaches($times, group, |time| time.$subtract(span?), &mut reaches))
                    }
                    None => {
                        let horizon = |time| {
                            let horizon = horizons.of(time as i128).map_err(|found| _ = error.get_or_insert(found));
                            horizon.ok()??.try_into().ok()
                        };
                        time::reaches($times, group, horizon, &mut reaches)
                    }
                })
            };
        }
        let outcome = match column.values {
            Values::I32(times) => each_group!(times, checked_sub_unsigned),
            Values::I64(times) => each_group!(times, checked_sub_unsigned),
            Values::I128(times) => each_group!(times, checked_sub_unsigned),
            Values::U32(times) => each_group!(times, checked_sub),
            Values::U64(times) => each_group!(times, checked_sub),
            Values::U128(times) => each_group!(times, checked_sub),
            Values::F32(_) | Values::F64(_) => {
                polars_bail!(InvalidOperation: "`time` cannot be a float")
            }
        };
        error.map_or(Ok(outcome.map(|()| reaches)), Err)
    }
}
