//! `proxy-agent status`, for a person and for an exec probe in an image that has no shell.

use std::{
    error::Error as StdError,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;
use proxy_common::{settings::Format, status::Status};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    time::timeout,
};

use super::text::Text;
use crate::cli::{Admin, Query};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STATUS: usize = 1 << 20;

type Cause = Box<dyn StdError + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("no agent's status came from {place}")]
pub struct Error {
    place: String,
    source: Cause,
}

pub async fn print_status(Query { admin, output }: &Query) -> Result<ExitCode, Error> {
    let (status, json) = read(admin).await.map_err(|source| {
        let socket = admin.admin_socket.as_ref().map(|path| path.display().to_string());
        Error { place: socket.unwrap_or_else(|| admin.admin_address.to_string()), source }
    })?;
    // A reader that has seen enough, such as `head`, is no error.
    let _ = match output {
        Format::Text => write!(io::stdout(), "{}", Text(&status)),
        Format::Json => io::stdout().write_all(&json),
    };
    Ok(if status.ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn read(admin: &Admin) -> Result<(Status, Bytes), Cause> {
    let asked = async {
        match &admin.admin_socket {
            Some(path) => ask(UnixStream::connect(path).await?).await,
            None => ask(TcpStream::connect(admin.admin_address).await?).await,
        }
    };
    let json = timeout(TIMEOUT, asked).await??;
    Ok((serde_json::from_slice(&json)?, json))
}

async fn ask(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Result<Bytes, Cause> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::task::spawn_local(connection);
    let request = Request::get("/status").header(HOST, "localhost").body(Empty::<Bytes>::new())?;
    let body = sender.send_request(request).await?.into_body();
    Ok(Limited::new(body, MAX_STATUS).collect().await?.to_bytes())
}
