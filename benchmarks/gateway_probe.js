// Publishes a reading, and times how long it takes to reach a client. Run by gateway.py.
const ua = require("node-opcua");
const mqtt = require("mqtt");
const net = require("net");
const { once } = require("events");
const { setTimeout: pause } = require("timers/promises");

const plan = JSON.parse(require("fs").readFileSync(process.argv[2]));
const [POLLED, SUBSCRIBED] = plan.ids;

function topicOf(name) {
    const [node, vessel, quantity] = name.split(".");
    return `fermwatch/${node}/${vessel}/reading/${quantity}`;
}

async function open(side) {
    const publisher = await mqtt.connectAsync(side.broker);
    publisher.stream.setNoDelay(true);
    const plc = net.connect({ host: "127.0.0.1", port: side.modbus, noDelay: true });
    const client = ua.OPCUAClient.create({
        endpointMustExist: false,
        clientCertificateManager: new ua.OPCUACertificateManager({ rootFolder: plan.pki }),
    });
    await client.connect(`opc.tcp://127.0.0.1:${side.opcua}`);
    const session = await client.createSession();
    const id = (name) => ({ nodeId: `ns=${side.namespace};s=${name}`, attributeId: 13 });
    const subscribe = async (names, interval) => {
        const subscription = await session.createSubscription2({
            requestedPublishingInterval: interval,
            requestedMaxKeepAliveCount: Math.ceil(1000 / interval) + 1,
            requestedLifetimeCount: 10000,
            publishingEnabled: true,
        });
        const items = await subscription.monitorItems(names.map(id), { samplingInterval: 0, queueSize: 1 }, 2);
        return { subscription, items, interval: subscription.publishingInterval };
    };
    const register = async (address) => {
        plc.write(Buffer.from([0, 1, 0, 0, 0, 6, 1, 3, address >> 8, address & 255, 0, 4]));
        return (await once(plc, "data"))[0].readFloatBE(9);
    };
    const publish = (name, value) => {
        const [, vessel, quantity] = name.split(".");
        const times = { ts: new Date(), valid_until: new Date(Date.now() + 3600e3) };
        const reading = { ...plan.reading, ...times, vessel, quantity, value, seq: 1e9 + value };
        publisher.publish(topicOf(name), JSON.stringify(reading));
    };
    const bare = await mqtt.connectAsync(side.broker);
    bare.stream.setNoDelay(true);
    await bare.subscribeAsync(topicOf(POLLED));
    await subscribe(plan.ids, 1000); // as a SCADA would
    const fastest = await subscribe([SUBSCRIBED], 1);
    const times = { mqtt: [], modbus: [], read: [], subscription: [] };
    return { session, id, register, publish, bare, fastest, times };
}

async function time(side, kind, name, value, arrived) {
    await pause(20 + 50 * Math.random());
    const patience = setTimeout(() => {
        throw new Error(`${value} never came by ${kind}, from side ${side.number}`);
    }, 15000);
    const start = performance.now();
    side.publish(name, value);
    while (!(await arrived()));
    side.times[kind].push(performance.now() - start);
    clearTimeout(patience);
}

(async () => {
    const sides = [];
    for (const side of plan.sides) sides.push({ number: sides.length, ...(await open(side)) });
    let value = 1000;
    for (let round = 0; round < plan.rounds; round++) {
        for (const side of sides) {
            await time(side, "mqtt", POLLED, ++value, () => once(side.bare, "message"));
            await time(side, "modbus", POLLED, ++value, async () => (await side.register(0)) === value);
            const read = async () => (await side.session.read(side.id(POLLED))).value.value === value;
            await time(side, "read", POLLED, ++value, read);
            const told = async () => (await once(side.fastest.items, "changed"))[1].value.value === value;
            await time(side, "subscription", SUBSCRIBED, ++value, told);
        }
    }
    for (const side of sides) await side.fastest.subscription.terminate();
    console.log("timed"); // gateway.py now counts CPU time, and then closes our input
    await once(process.stdin.resume(), "end");
    const results = [];
    for (const side of sides) {
        const opcua = (await side.session.read(plan.ids.map(side.id))).map((data) => data.value.value);
        const modbus = [];
        for (const n of plan.ids.keys()) modbus.push(await side.register(4 * n));
        results.push({ times: side.times, interval: side.fastest.interval, opcua, modbus });
        await side.session.close();
    }
    console.log(`results ${JSON.stringify(results)}`);
    process.exit();
})();
