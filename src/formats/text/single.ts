import { InputError } from "../../model/errors.js";
import { isMapping } from "../field.js";
import { type Document, readDocuments } from "./document.js";

/** The one YAML or JSON document of a file that is no manifest. */
export async function readSingleDocument(bytes: Buffer): Promise<unknown> {
  const documents: Document[] = [];
  for await (const document of readDocuments(bytes))
    if (document.value !== null && document.value !== undefined) documents.push(document);
  const [first] = documents;
  if (!first || documents.length > 1) throw new InputError(`expected one document, found ${documents.length}`);
  const { value, items } = first;
  return items && isMapping(value) ? { ...value, items: [...items].flat() } : value;
}
