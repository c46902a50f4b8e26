"""Publishers of result and status topics, in the Waldo, Limelight and PhotonLib formats."""
