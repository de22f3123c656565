//! A service that calls another, with its requests as futures and as tasks.

#![no_std]
#![cfg_attr(not(test), no_main)]

mod servers;

use core::time::Duration;

use behaviour::Outcome;
use servers::{Front, GatewayClient, GatewayServer, SLOW, SharedStoreClient, Shelves, StoreServer};
use uicom::{CallError, Pending};
use uicom_pd::{Error, Pd};

behaviour::tests! {
    a_quick_nested_call_overtakes_a_slow_one,
    tasks_overlap_their_calls_on_one_client if OWN_KERNEL,
    a_deadline_and_a_cancellation_pass_through_futures,
    a_deadline_and_a_cancellation_pass_through_tasks if OWN_KERNEL,
    a_crash_repeats_only_an_idempotent_call,
    a_gateway_goes_on_after_its_store_restarts,
}

#[uicom_pd::main]
fn main(pd: Pd) -> Outcome {
    let front = || store(pd).map(|store| Front { store });
    match pd.name() {
        "runner" => behaviour::run(pd, &[TESTS]),
        "store" => (pd.listen("store")?).serve(StoreServer::new(Shelves::new(pd)))?,
        "futures" => (pd.listen("futures")?).serve(GatewayServer::new(&front()?))?,
        #[cfg(all(uicom_sel4, not(uicom_microkit)))]
        "tasks" => {
            uicom_task::serve(pd, pd.listen("tasks")?, GatewayServer::new(&front()?)).unwrap()
        }
        _ => {}
    }
    Ok(())
}

fn store(pd: Pd) -> Result<SharedStoreClient, Error> {
    Ok(SharedStoreClient::new(pd.reconnecting("store")?))
}

fn gateway(pd: Pd, name: &str) -> Result<GatewayClient, Error> {
    Ok(GatewayClient::new(pd.connect(name)?))
}

fn until_waiting(pd: Pd, store: &SharedStoreClient, count: usize) -> Outcome {
    while store.waiting()? != count {
        pd.sleep(Duration::from_micros(200))?;
    }
    Ok(())
}

type Start = fn(&GatewayClient, u32) -> Result<Pending<Option<u32>>, CallError>;

fn overlap(pd: Pd, name: &str, start: Start) -> Outcome {
    let (mut gateway, store) = (gateway(pd, name)?, store(pd)?);
    let slow = start(&gateway, SLOW)?;
    until_waiting(pd, &store, 1)?;
    assert_eq!(start(&gateway, 21)?.wait(&mut gateway)?, Some(42));
    assert!(!slow.is_ready(&gateway));
    store.release()?;
    assert_eq!(slow.wait(&mut gateway)?, Some(0));
    Ok(())
}

fn a_quick_nested_call_overtakes_a_slow_one(pd: Pd) -> Outcome {
    overlap(pd, "futures", GatewayClient::start_report)
}

fn tasks_overlap_their_calls_on_one_client(pd: Pd) -> Outcome {
    overlap(pd, "tasks", GatewayClient::start_report_blocking)?;
    overlap(pd, "tasks", GatewayClient::start_report)
}

fn pass_through(pd: Pd, name: &str) -> Outcome {
    let (mut gateway, store) = (gateway(pd, name)?, store(pd)?);
    let deadline = pd.now() + Duration::from_secs(3600);
    assert_eq!(gateway.deadline_until(deadline)?, Some(deadline.as_nanos()));
    assert_eq!(gateway.deadline()?, None);

    let dropped = gateway.start_report_if_wanted(SLOW)?;
    until_waiting(pd, &store, 1)?;
    drop(dropped);
    // The client tells of it when it is next used.
    let orphan = gateway.start_report_if_wanted(SLOW)?;
    assert_eq!(gateway.report(1)?, Some(2));
    until_waiting(pd, &store, 1)?;
    core::mem::forget(orphan);
    drop(gateway);
    until_waiting(pd, &store, 0)
}

fn a_deadline_and_a_cancellation_pass_through_futures(pd: Pd) -> Outcome {
    pass_through(pd, "futures")
}

fn a_deadline_and_a_cancellation_pass_through_tasks(pd: Pd) -> Outcome {
    pass_through(pd, "tasks")
}

fn a_crash_repeats_only_an_idempotent_call(pd: Pd) -> Outcome {
    let store = store(pd)?;
    let before = store.restarts(0)?;
    assert_eq!(store.restarts(before + 1)?, before + 1);
    let failed = store.crash().unwrap_err();
    assert!(failed.error() == uicom::Error::PeerCrashed && failed.may_have_run());
    assert_eq!(store.restarts(0)?, before + 2);
    Ok(())
}

fn a_gateway_goes_on_after_its_store_restarts(pd: Pd) -> Outcome {
    let (mut gateway, store) = (gateway(pd, "futures")?, store(pd)?);
    let lost = gateway.start_report(SLOW)?;
    until_waiting(pd, &store, 1)?;
    store.crash().unwrap_err();
    assert_eq!(lost.wait(&mut gateway)?, None);
    assert_eq!(gateway.report(4)?, Some(8));
    Ok(())
}
