//! The network between nodes. A cut holds bytes back in silence, as a pulled cable does.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Default)]
pub struct Network {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    cuts: HashSet<[IpAddr; 2]>,
    ports: Vec<SocketAddr>,
    is_closed: bool,
}

impl Network {
    pub fn forward(self: &Arc<Self>, port: SocketAddr, node: SocketAddr) {
        let (listener, network) = (TcpListener::bind(port).unwrap(), self.clone());
        self.state.lock().unwrap().ports.push(port);
        thread::spawn(move || {
            for caller in
                listener.incoming().flatten().take_while(|_| !network.state.lock().unwrap().is_closed)
            {
                let network = network.clone();
                thread::spawn(move || network.relay(&caller, node));
            }
        });
    }

    pub fn cut(&self, one: IpAddr, other: IpAddr) {
        self.state.lock().unwrap().cuts.extend([[one, other], [other, one]]);
    }

    pub fn heal(&self) {
        self.state.lock().unwrap().cuts.clear();
        self.changed.notify_all();
    }

    pub fn close(&self) {
        let ports = {
            let mut state = self.state.lock().unwrap();
            state.is_closed = true;
            std::mem::take(&mut state.ports)
        };
        self.heal();
        // That wakes each listener.
        ports.iter().for_each(|port| drop(TcpStream::connect(port)));
    }

    fn relay(&self, caller: &TcpStream, node: SocketAddr) -> std::io::Result<()> {
        let ends = [caller.peer_addr()?.ip(), node.ip()];
        let await_path =
            || drop(self.changed.wait_while(self.state.lock().unwrap(), |it| it.cuts.contains(&ends)));
        await_path();
        let called = TcpStream::connect(node)?;
        let copy = |mut from: &TcpStream, mut to: &TcpStream| {
            let (mut buffer, _) = (vec![0; 1 << 16], to.set_nodelay(true));
            loop {
                let count = from.read(&mut buffer).unwrap_or(0);
                await_path();
                if count == 0 || to.write_all(&buffer[..count]).is_err() {
                    return drop(to.shutdown(Shutdown::Both));
                }
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| copy(caller, &called));
            copy(&called, caller);
        });
        Ok(())
    }
}
