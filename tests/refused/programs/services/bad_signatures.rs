use uicom::{Caller, Reply, Subscriber};

#[uicom::service]
trait Bad {
    fn sometimes(&mut self, #[cfg(unix)] value: u8);
    unsafe fn risky(&mut self);
    fn generic<T>(&mut self, value: T);
    fn opaque(&mut self, value: impl Copy);
    fn without_self(value: u8);
    fn consumes(self);
    fn new(&mut self);
    fn changes(&mut self, buffer: &mut [u8]);
    fn keeps(&mut self, text: Option<&'static str>);
    fn owns(&mut self, caller: Caller);
    fn both(&mut self, reply: Reply<u8>) -> u8;
    fn twice(&mut self, reply: Reply<u8>, events: Subscriber<u8>);
    fn lends(&mut self, events: Subscriber<&'static str>);
    #[uicom(one_way)]
    fn returns(&mut self) -> u8;
    #[uicom(oneway)]
    fn misspelt(&mut self);
    fn alike(&mut self, from: u8, #[uicom(name = "from")] to: u8);
    fn unsent(&mut self, #[uicom(name = "who")] caller: &Caller);
    type Output;
    #[uicom(one_way, idempotent)]
    fn unrepeated(&mut self);
}

#[uicom::service]
trait BadAsync {
    async fn later(&self, reply: Reply<u8>);
    async fn echo<'a>(&self, text: &'a str) -> &'a str;
    fn change(&mut self);
}

fn main() {}
