//! Safe code can reach the platform, and must not be able to do harm with it.

use alloc::boxed::Box;
use alloc::string::ToString;

use behaviour::role;
use uicom::platform::Memory;
use uicom_pd::Pd;

use crate::{Outcome, peer};

behaviour::tests! {
    a_link_alone_closes_no_connection,
    a_service_has_one_listener_at_a_time,
    a_connection_that_is_over_can_be_replaced_in_place,
}

fn a_link_alone_closes_no_connection(pd: Pd) -> Outcome {
    let mut far = peer(pd, "far", role::CLOCK)?;
    let other_memory = Memory::new(&[], Box::leak(Box::new([0; 8])));
    pd.platform().close(far.link(), other_memory);
    far.call(0)?;
    Ok(())
}

fn a_service_has_one_listener_at_a_time(pd: Pd) -> Outcome {
    let first = pd.listen("crowd")?;
    assert!(pd.listen("crowd").is_err());
    drop(first);
    pd.listen("crowd")?;
    Ok(())
}

/// The server runs only while we wait, so we hear its farewell before the root does.
fn a_connection_that_is_over_can_be_replaced_in_place(pd: Pd) -> Outcome {
    let mut near = peer(pd, "under-subject", role::SILENT)?;
    for _ in 0..3 {
        let refusal = pd.connect("under-subject").unwrap_err().to_string();
        assert!(refusal.contains("raise `connections`"), "{refusal}");
        near.post(0)?;
        assert_eq!(near.recv(), Err(uicom::Error::Closed));
        near = peer(pd, "under-subject", role::SILENT)?;
    }
    Ok(())
}
