//! A PC's real-time clock, which the root task and the supervisor both read once, at boot.

use core::time::Duration;

/// The port that selects a register. The next one reads it.
pub const INDEX_PORT: u16 = 0x70;

/// The seconds, minutes, hours, day, month and year.
const FIELDS: [u8; 6] = [0, 2, 4, 7, 8, 9];
const STATUS_A: u8 = 0x0a;
const IS_UPDATING: u8 = 1 << 7;
const STATUS_B: u8 = 0x0b;
const HAS_24_HOURS: u8 = 1 << 1;
const IS_BINARY: u8 = 1 << 2;
const AFTERNOON: u8 = 1 << 7;
/// An update takes at most 2 ms, and a read of a port about a microsecond.
const MAX_TRIES: u32 = 10_000;

/// The time since 1970 on the clock whose registers `read` gives, which is taken to keep UTC, from
/// 2000 to 2099. There is none if the clock is absent or holds no date.
pub fn unix_time(mut read: impl FnMut(u8) -> u8) -> Option<Duration> {
    let mut last = None;
    for _ in 0..MAX_TRIES {
        match read(STATUS_A) {
            // What a port reads as when nothing answers.
            u8::MAX => return None,
            status if status & IS_UPDATING != 0 => continue,
            _ => {}
        }
        // An update may begin between two fields, so a date counts only if it is read twice.
        let fields = FIELDS.map(&mut read);
        if last.replace(fields) == Some(fields) {
            return decode(fields, read(STATUS_B));
        }
    }
    None
}

fn decode(mut fields: [u8; 6], status: u8) -> Option<Duration> {
    let is_afternoon = fields[2] & AFTERNOON != 0;
    fields[2] &= !AFTERNOON;
    let [second, minute, hour, day, month, year] = fields.map(|field| match status & IS_BINARY {
        0 => u64::from(field >> 4) * 10 + u64::from(field & 0xf),
        _ => u64::from(field),
    });
    let hour = match status & HAS_24_HOURS {
        0 => hour % 12 + if is_afternoon { 12 } else { 0 },
        _ => hour,
    };
    // In this century, every fourth year is a leap year.
    let february = if year % 4 == 0 { 29 } else { 28 };
    let months = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (&length, earlier) = months.get(..month as usize)?.split_last()?;
    if second > 59 || minute > 59 || hour > 23 || !(1..=length).contains(&day) || year > 99 {
        return None;
    }
    const DAYS_TO_2000: u64 = 10_957;
    let days = DAYS_TO_2000 + year * 365 + year.div_ceil(4) + earlier.iter().sum::<u64>() + day - 1;
    Some(Duration::from_secs(
        ((days * 24 + hour) * 60 + minute) * 60 + second,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_what_date_does() {
        for (fields, status, expected) in [
            (
                [0x00, 0x00, 0x00, 0x01, 0x01, 0x00],
                HAS_24_HOURS,
                Some(946_684_800),
            ),
            (
                [0x15, 0x14, 0x13, 0x29, 0x02, 0x28],
                HAS_24_HOURS,
                Some(1_835_442_855),
            ),
            ([0x15, 0x14, 0x81, 0x29, 0x02, 0x28], 0, Some(1_835_442_855)),
            (
                [59, 59, 23, 31, 12, 99],
                HAS_24_HOURS | IS_BINARY,
                Some(4_102_444_799),
            ),
            ([0, 0, 12, 1, 3, 1], IS_BINARY, Some(983_404_800)),
            (
                [0, 0, 12 | AFTERNOON, 1, 3, 1],
                IS_BINARY,
                Some(983_404_800 + 12 * 3600),
            ),
            ([0, 0, 0, 29, 2, 27], HAS_24_HOURS | IS_BINARY, None),
            ([0, 0, 0, 1, 13, 27], HAS_24_HOURS | IS_BINARY, None),
            ([0; 6], HAS_24_HOURS, None),
        ] {
            assert_eq!(decode(fields, status), expected.map(Duration::from_secs));
        }
    }

    #[test]
    fn a_new_year_between_two_fields_is_not_mixed_with_the_old() {
        let before = [
            0x59,
            0,
            0x59,
            0,
            0x23,
            0,
            0,
            0x31,
            0x12,
            0x00,
            0,
            HAS_24_HOURS,
        ];
        let after = [0, 0, 0, 0, 0, 0, 0, 0x01, 0x01, 0x01, 0, HAS_24_HOURS];
        for midnight in 0..16 {
            let mut reads = 0..;
            let time = unix_time(|register| match reads.next() < Some(midnight) {
                true => before[usize::from(register)],
                false => after[usize::from(register)],
            });
            assert!(matches!(time.unwrap().as_secs(), 978_307_199 | 978_307_200));
        }
    }

    #[test]
    fn an_absent_or_stuck_clock_gives_nothing() {
        assert_eq!(unix_time(|_| u8::MAX), None);
        assert_eq!(unix_time(|_| IS_UPDATING), None);
    }
}
