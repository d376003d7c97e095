//! One figure over several runs.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// `None` unless there are runs and each has the figure.
    pub fn of<T>(runs: &[T], figure: impl Fn(&T) -> Option<f64>) -> Option<Self> {
        let mut values = runs.iter().map(figure).collect::<Option<Vec<_>>>()?;
        values.sort_by(f64::total_cmp);
        let (min, max) = (*values.first()?, *values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, min, max })
    }
}

impl From<f64> for Spread {
    fn from(only: f64) -> Self {
        Self { median: only, min: only, max: only }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, min, max }, digits) = (self, f.precision().unwrap_or(0));
        write!(f, "{median:.digits$} ({min:.digits$} to {max:.digits$})")
    }
}
