//! The time of day.

use core::time::Duration;

use behaviour::Outcome;
use uicom_pd::Pd;

const YEAR_2000: u64 = 946_684_800;
const YEAR_2025: u64 = 1_735_689_600;
const YEAR_2100: u64 = 4_102_444_800;

behaviour::tests! {
    the_time_of_day_is_known_and_passes,
}

fn the_time_of_day_is_known_and_passes(pd: Pd) -> Outcome {
    // Bochs always starts at the same time, so that its runs repeat.
    let possible = match pd.steps() {
        Some(_) => YEAR_2000..YEAR_2000 + 3600,
        None => YEAR_2025..YEAR_2100,
    };
    let before = pd.unix_time()?;
    assert!(possible.contains(&before.as_secs()), "{before:?}");
    pd.sleep(Duration::from_millis(2))?;
    assert!(pd.unix_time()? > before + Duration::from_millis(1));
    Ok(())
}
