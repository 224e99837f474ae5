import type { ApiError } from "./errors.ts";

export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: string;
}

const JSON_TYPE = "application/json; charset=UTF-8";

export function jsonReply(body: string, status = 200): Reply {
  return { status, headers: { "content-type": JSON_TYPE }, body };
}

export function errorReply(error: ApiError): Reply {
  return jsonReply(JSON.stringify(error.body()), error.status);
}

export function htmlReply(status: number, title: string): Reply {
  return {
    status,
    headers: { "content-type": "text/html; charset=UTF-8" },
    body: `<!DOCTYPE html>\n<html lang=en><title>Error ${status} (${title})</title><p>${title}</html>\n`,
  };
}
