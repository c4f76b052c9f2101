//! A small HTTP server on loopback that records what it is sent.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// A request as the server received it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// The headers, by their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

/// The answer that a handler gives to a request.
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: impl ToString) -> Self {
        Self {
            status,
            headers: vec![("content-type", content_type.to_owned())],
            body: body.to_string().into_bytes(),
        }
    }
}

/// A running server. It serves each connection on a thread of its own until the tests end.
pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Starts a server on a free port, which answers every request with `handler`.
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        let handler = Arc::new(handler);
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let requests = requests.clone();
                let handler = handler.clone();
                thread::spawn(move || {
                    let request = read_request(&socket)?;
                    requests.lock().unwrap().push(request.clone());
                    write_response(&mut socket, handler(&request)).ok()
                });
            }
        });
        server
    }

    /// Starts a server that answers every request with this plain text.
    pub fn saying(text: &'static str) -> Self {
        Self::start(move |_| Response::new(200, "text/plain", text))
    }

    /// Returns the host and port, without a scheme.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// Returns the requests that have arrived so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn write_response(socket: &mut TcpStream, response: Response) -> std::io::Result<()> {
    let Response { status, headers, body } = response;
    let mut head = format!("HTTP/1.1 {status} X\r\n");
    for (name, value) in headers {
        head.push_str(&format!("{name}: {value}\r\n"));
    }
    head.push_str(&format!("content-length: {}\r\nconnection: close", body.len()));
    socket.write_all(&[head.as_bytes(), b"\r\n\r\n", &body].concat())
}

/// Reads one request, or returns `None` if the client does not speak plain HTTP.
fn read_request(socket: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(socket);
    // HTTP starts with a capital. A TLS client would wait for ever for an answer to its handshake.
    let first_byte = reader.fill_buf().ok()?.first()?;
    if !first_byte.is_ascii_uppercase() {
        return None;
    }

    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = lines.next()?;
    let mut headers = HashMap::new();
    for line in lines {
        if let Some((name, value)) = line.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
    }

    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).ok()?;

    let mut words = request_line.split(' ').map(str::to_owned);
    Some(Request { method: words.next()?, path: words.next()?, headers, body })
}
