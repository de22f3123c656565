fn without_a_scope() {
    let local = 0;
    let _ = uicom_task::spawn(|| local + 1);
}

fn from_within_the_scope() {
    let _ = uicom_task::scope(|scope| {
        let local = 0;
        let _ = scope.spawn(|| local + 1);
    });
}

fn a_handle_leaves_its_scope() {
    let _ = uicom_task::scope(|scope| scope.spawn(|| ()));
}

fn main() {}
