#[uicom::service]
struct NotATrait;

#[uicom::service(fast)]
trait WithArguments {}

#[uicom::service]
trait Generic<T> {}

#[uicom::service]
trait SameName {
    fn get(&mut self);
    #[uicom(name = "get")]
    fn fetch(&mut self);
}

#[uicom::service]
trait TakenName {
    fn motor(&mut self);
    fn start_motor(&mut self);
}

#[uicom::service]
trait BadHook {
    fn client_left(&mut self);
}

trait Base {
    fn inherited(&self);
}

#[uicom::service]
trait Derived: Base + Send {}

#[derive(uicom::Message)]
struct Caller;

#[uicom::service]
trait OwnCaller {
    fn greet(&self, caller: &Caller);
}

fn main() {}
