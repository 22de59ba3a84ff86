//! A server on a free port, and clients for it.

use postgres::{Client, NoTls};
use rowhash_engine::{Database, Options};
use rowhash_server::{Config, Server};

pub const PASSWORD: &str = "only for tests";

pub struct Served {
    pub server: Server,
    pub database: Database,
}

impl Served {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        let database = Database::temporary(&Options::default()).unwrap();
        database.set_password("dbc", PASSWORD).unwrap();
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..config };
        Self { server: Server::start(database.clone(), config).unwrap(), database }
    }

    pub fn client(&self) -> Client {
        self.client_of("dbc", PASSWORD).unwrap()
    }

    pub fn client_of(&self, user: &str, password: &str) -> Result<Client, postgres::Error> {
        let port = self.server.address().port();
        Client::configure().host("127.0.0.1").port(port).user(user).password(password).connect(NoTls)
    }
}
