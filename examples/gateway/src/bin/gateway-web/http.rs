//! As much of HTTP/1.1 as the gateway needs: one request to a connection.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use embedded_io_async::{Read, Write};
use gateway::MAX_VALUE;
use httparse::Status::{Complete, Partial};
use uicom_net::{SocketError, TcpStream};

/// The longest request line and headers, in bytes.
const MAX_HEAD: usize = 8192;
const MAX_HEADERS: usize = 64;

pub(crate) struct Request {
    pub(crate) method: String,
    /// Without its query, and still percent-encoded.
    pub(crate) path: String,
    pub(crate) body: Vec<u8>,
}

pub(crate) struct Response {
    status: &'static str,
    content_type: &'static str,
    /// Further headers, each with its line ending.
    pub(crate) headers: String,
    body: Option<Vec<u8>>,
}

impl Response {
    /// With no `body`, that is whatever follows until the connection closes.
    pub(crate) fn ok(content_type: &'static str, body: Option<Vec<u8>>) -> Self {
        Self {
            status: "200 OK",
            content_type,
            headers: String::new(),
            body,
        }
    }

    /// One that is a line of text.
    pub(crate) fn line(status: &'static str, text: impl core::fmt::Display) -> Self {
        let body = format!("{text}\n").into();
        Self {
            status,
            ..Self::ok(TEXT, Some(body))
        }
    }

    pub(crate) async fn send(mut self, stream: &mut TcpStream<'_>) -> Result<(), SocketError> {
        if let Some(body) = &self.body {
            self.headers += &format!("Content-Length: {}\r\n", body.len());
        }
        // `nosniff` keeps a browser from running a setting as a page or a script.
        let head = format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nX-Content-Type-Options: nosniff\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n{}\r\n",
            self.status, self.content_type, self.headers
        );
        stream.write_all(head.as_bytes()).await?;
        stream.write_all(&self.body.unwrap_or_default()).await
    }
}

pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) fn bad(why: impl core::fmt::Display) -> Response {
    Response::line("400 Bad Request", why)
}

/// Reads a request, or gives the answer with which to refuse it.
pub(crate) async fn read(stream: &TcpStream<'_>) -> Result<Request, Response> {
    let mut input = Input(stream, Vec::new());
    let (mut request, len, expects) = input.take(parse_head).await?;
    if expects {
        let sent = input.0.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await;
        sent.map_err(bad)?;
    }
    if let Some(len) = len {
        request.body = input.take_bytes(len).await?;
        return Ok(request);
    }
    let chunk_size = |bytes: &[u8]| httparse::parse_chunk_size(bytes).map_err(bad);
    while let len @ 1.. = input.take(chunk_size).await? {
        within_limit(len.saturating_add(request.body.len() as u64))?;
        request.body.extend(input.take_bytes(len as usize).await?);
        if input.take_bytes(2).await? != b"\r\n" {
            return Err(bad("a chunk is longer than its size"));
        }
    }
    Ok(request)
}

/// A value and how many bytes it took, once they have all come.
type Parsed<T> = Result<httparse::Status<(usize, T)>, Response>;

/// Gives the request, the length of its body unless that comes in chunks, and whether the client
/// waits to be asked for the body.
fn parse_head(bytes: &[u8]) -> Parsed<(Request, Option<usize>, bool)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let end = match head.parse(bytes) {
        Ok(Complete(end)) => end,
        Ok(Partial) => return Ok(Partial),
        Err(httparse::Error::TooManyHeaders) => return Err(head_too_large()),
        Err(error) => return Err(bad(error)),
    };
    let all = |name| (head.headers.iter()).filter(move |it| it.name.eq_ignore_ascii_case(name));
    let (mut lengths, mut codings) = (all("content-length"), all("transfer-encoding"));
    let len = match [
        lengths.next(),
        codings.next(),
        lengths.next().or(codings.next()),
    ] {
        [None, None, _] => Some(0),
        [Some(it), None, None] => {
            let len = str::from_utf8(it.value).ok().and_then(|it| it.parse().ok());
            Some(within_limit(len.ok_or(bad("invalid Content-Length"))?)?)
        }
        [None, Some(it), None] if it.value.eq_ignore_ascii_case(b"chunked") => None,
        _ => {
            return Err(bad(
                "give one Content-Length, or Transfer-Encoding: chunked",
            ));
        }
    };
    let target = head.path.unwrap_or_default();
    let request = Request {
        method: head.method.unwrap_or_default().into(),
        path: target
            .split_once('?')
            .map_or(target, |(path, _)| path)
            .into(),
        body: Vec::new(),
    };
    let expects = all("expect").any(|it| it.value.eq_ignore_ascii_case(b"100-continue"));
    Ok(Complete((end, (request, len, expects))))
}

fn within_limit(len: u64) -> Result<usize, Response> {
    let why = format_args!("a body has at most {MAX_VALUE} bytes");
    match usize::try_from(len) {
        Ok(len @ ..=MAX_VALUE) => Ok(len),
        _ => Err(Response::line("413 Content Too Large", why)),
    }
}

fn head_too_large() -> Response {
    let why = format_args!("a request has at most {MAX_HEADERS} headers, in {MAX_HEAD} bytes");
    Response::line("431 Request Header Fields Too Large", why)
}

/// A stream, and what has been read from it but not yet parsed.
struct Input<'a, 'b>(&'a TcpStream<'b>, Vec<u8>);

impl Input<'_, '_> {
    /// Reads until `parse` has enough.
    async fn take<T>(&mut self, parse: impl Fn(&[u8]) -> Parsed<T>) -> Result<T, Response> {
        loop {
            if let Complete((len, value)) = parse(&self.1)? {
                self.1.drain(..len);
                return Ok(value);
            }
            let mut bytes = [0; 512];
            let room = bytes.len().min(MAX_HEAD - self.1.len());
            match self.0.read(&mut bytes[..room]).await.map_err(bad)? {
                0 if room == 0 => return Err(head_too_large()),
                0 => return Err(bad("the request ends early")),
                len => self.1.extend(&bytes[..len]),
            }
        }
    }

    async fn take_bytes(&mut self, len: usize) -> Result<Vec<u8>, Response> {
        let parse = |bytes: &[u8]| {
            Ok(bytes
                .get(..len)
                .map_or(Partial, |it| Complete((len, it.into()))))
        };
        self.take(parse).await
    }
}
