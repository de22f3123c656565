struct Plain;

#[uicom::service]
trait Store {
    fn put(&mut self, value: Plain);
    fn get(&mut self) -> std::time::SystemTime;
}

fn main() {}
