#[derive(uicom::Message)]
struct Record {
    id: u32,
    place: std::time::SystemTime,
}

#[derive(uicom::Message)]
union Either {
    small: u8,
    large: u64,
}

#[derive(uicom::Message)]
struct NotExtensible {
    #[uicom(added)]
    unit: u8,
}

#[derive(uicom::Message)]
#[uicom(extensible)]
struct NotAdded {
    #[uicom(default = 1)]
    unit: u8,
}

#[derive(uicom::Message)]
#[uicom(extensible)]
enum NoUnknown {
    Start,
}

#[derive(uicom::Message)]
#[uicom(extensible)]
enum UnknownWithFields {
    #[uicom(unknown)]
    Other(u8),
}

#[derive(uicom::Message)]
enum OneName {
    Start,
    #[uicom(name = "Start")]
    Begin,
}

#[derive(uicom::Message)]
#[uicom(grows)]
struct Misspelt;

fn main() {}
