export enum Exit {
  Success = 0,
  Failure = 1,
  BadInput = 2,
  NotAllPlaced = 3,
}
