#[uicom::service]
trait Names {
    fn name(&mut self) -> &str;
}

fn two_results_at_once(mut names: NamesClient) {
    let first = names.name();
    let second = names.name();
    assert_eq!(first, second);
}

fn main() {}
