// AdmissionReview requests and their answers.
import jsonPatch from "fast-json-patch";
import { Field } from "../formats/field.js";
import { InputError } from "../model/errors.js";

export interface Review {
  readonly kind: string;
  readonly object: Field;
  /** The stored object, which is absent on creation. */
  readonly oldObject: Field;
}

/** A handler may change the object in place. An `InputError` refuses the request. */
export type Admit = (review: Review) => void;

/** Throws an `InputError` if the body is no AdmissionReview. */
export function answerReview(body: unknown, admit: Admit): object {
  const request = new Field(body).get("request");
  const [uid, kind, given] = [
    request.get("uid").name(),
    request.get("kind").get("kind").name(),
    request.get("object").mapping(),
  ];
  const answer = (response: object): object => ({
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: { uid, ...response },
  });
  const object = structuredClone(given);
  try {
    admit({ kind, object: new Field(object), oldObject: new Field(request.get("oldObject").value) });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return answer({ allowed: false, status: { code: 422, reason: "Invalid", message: error.message } });
  }
  const changes = jsonPatch.compare(given, object);
  const patch = Buffer.from(JSON.stringify(changes)).toString("base64");
  return answer({ allowed: true, ...(changes.length > 0 && { patchType: "JSONPatch", patch }) });
}
