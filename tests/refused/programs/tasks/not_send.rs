use std::cell::Cell;

fn shares_a_cell(cell: &'static Cell<u8>) {
    let _ = uicom_task::spawn(move || cell.set(1));
}

fn returns_a_pointer() {
    let _ = uicom_task::spawn(std::ptr::null::<u8>);
}

fn main() {}
