//! Serves a later version of the interface of `ecosystem-old-client`.

#![no_std]
#![cfg_attr(not(test), no_main)]

#[derive(uicom::Message)]
struct Reading {
    celsius: i32,
}

#[uicom::service]
trait Sensor {
    fn read(&mut self) -> Reading {
        Reading { celsius: 21 }
    }
}

impl Sensor for () {}

#[uicom_pd::main]
fn main(pd: uicom_pd::Pd) -> Result<(), uicom_pd::Error> {
    Ok(pd.listen("sensor")?.serve(SensorServer::new(()))?)
}
