//! Was built before `ecosystem-server` widened a field.

#![no_std]
#![cfg_attr(not(test), no_main)]

#[derive(uicom::Message)]
struct Reading {
    celsius: i16,
}

#[uicom::service]
trait Sensor {
    fn read(&mut self) -> Reading;
}

#[uicom_pd::main]
fn main(pd: uicom_pd::Pd) -> Result<(), uicom_pd::Error> {
    let reading = SensorClient::new(pd.connect("sensor")?).read()?;
    pd.report_figure("celsius", reading.celsius as u64);
    Ok(())
}
