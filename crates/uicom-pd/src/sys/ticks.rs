//! Converting between a counter's ticks and nanoseconds, with no division when the clock is read.

/// Nanoseconds per tick, with 32 bits after the point.
pub(crate) fn scale(hz: u64) -> u64 {
    (1_000_000_000 << 32) / hz
}

#[inline]
pub(crate) fn to_nanos(ticks: u64, scale: u64) -> u64 {
    ((u128::from(ticks) * u128::from(scale)) >> 32) as u64
}

/// The first tick at which the clock is not before `nanos`.
pub(crate) fn to_ticks(nanos: u64, scale: u64) -> u64 {
    let ticks = (u128::from(nanos) << 32).div_ceil(scale.into());
    ticks.try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATES: [u64; 4] = [1_000_000, 99_999_937, 2_000_000_000, 5_700_000_001];

    #[test]
    fn an_alarm_is_set_for_the_first_tick_that_is_not_early() {
        for scale in RATES.map(scale) {
            for nanos in [1, 999, 1_000_000_007, 1 << 55] {
                let ticks = to_ticks(nanos, scale);
                assert!(to_nanos(ticks, scale) >= nanos);
                assert!(to_nanos(ticks - 1, scale) < nanos);
            }
        }
    }

    #[test]
    fn the_clock_loses_under_a_millisecond_a_day() {
        const DAY: u64 = 86_400;
        for hz in RATES {
            let nanos = to_nanos(hz * DAY, scale(hz));
            assert!(nanos.abs_diff(DAY * 1_000_000_000) < 1_000_000, "{hz} Hz");
        }
    }

    #[test]
    fn a_time_beyond_the_counter_saturates() {
        assert_eq!(to_ticks(u64::MAX, scale(2_000_000_000)), u64::MAX);
    }
}
