//! Coverage-guided fuzzing of the decoding of every kind of type.

#![no_main]

#[path = "../tests/channel_wire/values.rs"]
mod values;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    values::receive(&input[..input.len().min(values::GEOMETRY.max_message())]);
});
