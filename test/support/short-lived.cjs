// Loaded first by the commands that tests start. Little of their code runs often enough to win back what optimising
// it costs, which is a fifth of their CPU time.
//
// These are not arguments of `node`, because once a flag has changed, V8 rejects the compiled code that Node ships
// for its own modules. Asking for `Headers` loads the largest of those.
for (const name of ["https", "http2", "crypto", "zlib", "child_process"]) require(`node:${name}`);
void Headers;
for (const flag of ["--no-opt", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]) {
  require("node:v8").setFlagsFromString(flag);
}

// With `--use-openssl-ca`, this spares parsing the public authorities, none of which signs for loopback.
process.env.SSL_CERT_FILE = "/dev/null";
