import { koaLimiter } from "../shared/koa.js";
import { conclude } from "./support.js";

const request = koaLimiter({ max: 1, duration: 60_000 });
const answers = await Promise.all([request("a"), request("a")]);
conclude({ right: [true, false], faulty: [false, false], observed: answers.map(({ allowed }) => allowed) });
