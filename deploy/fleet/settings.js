// Node-RED as a pipe from the broker to VictoriaMetrics: no editor, and no open port.
module.exports = {
    flowFile: require("path").join(__dirname, "flows.json"),
    credentialSecret: false, // flows_cred.json only names environment variables
    httpAdminRoot: false,
    httpNodeRoot: false,
    httpRequestTimeout: 10000,
    mqttReconnectTime: 2000,
    telemetry: { enabled: false, updateNotification: false },
};
