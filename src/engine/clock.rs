//! The feed's time: that it never steps back, and which timestamps have closed.

use serde::{Deserialize, Serialize};

use super::vector::Vector;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    latest: Option<i128>,
    /// How many rows have had the latest time.
    rows: u64,
    is_closed: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Untimely {
    Null,
    StepsBack { from: i128 },
    SectionClosed,
}

impl Clock {
    /// Reads a batch's times, or names the first row that is out of place. With `sections`, a
    /// timestamp closes after `section_size` rows, and takes no row once closed.
    pub fn advance(
        &mut self,
        times: &Vector,
        sections: bool,
        section_size: Option<u64>,
    ) -> Result<(), (usize, Untimely)> {
        for row in 0..times.rows() {
            let time = times.integer(row).ok_or((row, Untimely::Null))?;
            match self.latest {
                Some(from) if time < from => return Err((row, Untimely::StepsBack { from })),
                Some(latest) if time == latest && self.is_closed && sections => {
                    return Err((row, Untimely::SectionClosed));
                }
                Some(latest) if time == latest => self.rows += 1,
                _ => (self.latest, self.rows) = (Some(time), 1),
            }
            self.is_closed = Some(self.rows) == section_size;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// How many of these rising times belong to closed sections.
    pub fn closed_rows(&self, times: &Vector) -> usize {
        let (mut closed, mut open) = (0, times.rows());
        while closed < open {
            let middle = closed.midpoint(open);
            if self.is_closed || times.integer(middle) < self.latest {
                closed = middle + 1
            } else {
                open = middle
            }
        }
        closed
    }
}

/// The last two values of a key that rises with time, such as the date. Keys of earlier periods
/// cannot recur; the one before the latest can, where clocks go back over midnight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Periods {
    pub previous: Option<i64>,
    latest: Option<i64>,
}

impl Periods {
    pub fn advance(&mut self, periods: impl Iterator<Item = Option<i64>>) {
        for period in periods {
            if period > self.latest {
                (self.previous, self.latest) = (self.latest, period);
            }
        }
    }
}
