//! Answers `GET /metrics`. It runs as root, so it does no more than that, within fixed limits.

use std::{
    collections::VecDeque,
    fmt, io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime,
    task::{self, JoinHandle},
    time,
};

use crate::sys::{
    diagnostics,
    threads::{self, lock},
};

const MAX_REQUEST_BYTES: usize = 8192;
/// The most connections that are sending their request, and the most that are taking their answer.
const MAX_CONNECTIONS: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Gives the text of the metrics.
type Scrape = dyn Fn() -> Result<String, fmt::Error> + Send + Sync;

/// The connections that are sending a request, or those that are receiving a response. When a stage
/// is full its oldest is closed, because making a new one wait would let idle clients delay a
/// scrape.
#[derive(Default)]
struct Stage(Mutex<VecDeque<JoinHandle<()>>>);

impl Stage {
    fn admit(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        let mut tasks = lock(&self.0);
        tasks.retain(|task| !task.is_finished());
        if tasks.len() >= MAX_CONNECTIONS
            && let Some(oldest) = tasks.pop_front()
        {
            oldest.abort();
        }
        tasks.push_back(task::spawn(async { drop(time::timeout(TIMEOUT, work).await) }));
    }
}

pub fn start(address: SocketAddr, scrape: Arc<Scrape>) -> Result<()> {
    let listener = bind(address).with_context(|| {
        format!("cannot listen on {address} (give --listen a free port of this machine)")
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    // On a thread of its own, a scrape and the trace never wait for each other.
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _context = runtime.enter();
        TcpListener::from_std(listener)?
    };
    threads::spawn("ugc-metrics", move || runtime.block_on(accept(listener, scrape)))?;
    diagnostics::write(&format!("ugc: serving http://{address}/metrics\n"));
    Ok(())
}

/// `[::]` takes IPv4 too, so it means every address, also where the kernel has no IPv6.
fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    std::net::TcpListener::bind(address).or_else(|error| match error.raw_os_error() {
        Some(libc::EAFNOSUPPORT) if address.ip().is_unspecified() => {
            std::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port()))
        }
        _ => Err(error),
    })
}

async fn accept(listener: TcpListener, scrape: Arc<Scrape>) {
    let (asking, answered) = (Stage::default(), Arc::new(Stage::default()));
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let (scrape, answered) = (scrape.clone(), answered.clone());
        asking.admit(async move {
            let response = respond(&mut stream, &*scrape).await?;
            answered.admit(async move { Ok(stream.write_all(response.as_bytes()).await?) });
            Ok(())
        });
        // A request that has already come is read before later connections can displace it.
        task::yield_now().await;
    }
}

/// Reads a request, and returns the response to it.
async fn respond(stream: &mut TcpStream, scrape: &Scrape) -> Result<String> {
    let (mut buffer, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
    let (status, body) = loop {
        let received = stream.read(&mut buffer[length..]).await?;
        length += received;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        break match request.parse(&buffer[..length]) {
            Ok(httparse::Status::Partial) if received > 0 => continue,
            Ok(httparse::Status::Complete(_)) => {
                match (request.method, request.path.and_then(|path| path.split('?').next())) {
                    (Some("GET"), Some("/metrics")) => ("200 OK", scrape()?),
                    (Some("GET"), _) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
                    _ => ("405 Method Not Allowed", "Only GET is allowed.\n".into()),
                }
            }
            _ => ("400 Bad Request", "The request is malformed or over 8 KiB.\n".into()),
        };
    };
    let kind = format!("Content-Type: {CONTENT_TYPE}");
    let head = format!(
        "HTTP/1.1 {status}\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    Ok(head + &body)
}
